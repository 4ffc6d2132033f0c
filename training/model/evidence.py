"""Shrinks the embeddings of items with few distinct users toward a prior, before they are served.

A new row takes large steps and is then normalised, so one event can turn it fully toward a query.
If that is the query of an empty history, every new user shares it. The prior is the embedding of
the item's attributes, as far as those have users, and otherwise the average embedding.
The first user counts for nothing: any share would put the item ahead of all others with one user.
"""

from torch import Tensor

from ...ranking.counts import TRUSTED_USERS
from ..data.attributes import Attributes
from ..data.replay_buffer import ReplayBuffer
from ..tensors import pick, with_room
from .network import Network
from .towers import SOFTNESS, unit

_NOBODY = -1


class Evidence:
    """Keeps the first few distinct users of each item and of each attribute."""

    def __init__(self, buffer: ReplayBuffer, attributes: Attributes, network: Network) -> None:
        self._buffer = buffer
        self._attributes = attributes
        self._network = network
        self._of_items = self._of_attributes = buffer.users.new_zeros(0, TRUSTED_USERS)

    def note_events(self, start: int) -> None:
        """Record the users of the replay buffer's events from this position on."""
        buffer = self._buffer
        users, items = buffer.users[start : buffer.size], buffer.items[start : buffer.size].long()
        self._of_items = with_room(self._of_items, buffer.item_count, _NOBODY)
        _enrol(self._of_items, items, users)
        self.note_attributes(items.unique())

    def note_attributes(self, items: Tensor) -> None:
        """Credit these items' attributes with the items' users."""
        self._of_items = with_room(self._of_items, self._buffer.item_count, _NOBODY)
        self._of_attributes = with_room(self._of_attributes, len(self._attributes.numbers), _NOBODY)
        owners, numbers = self._attributes.by_item.whole(items)
        users = pick(self._of_items, pick(items, owners)).flatten()
        _enrol(self._of_attributes, numbers.long().repeat_interleave(TRUSTED_USERS), users)

    def shrunk(self, items: Tensor, learned: Tensor, average: Tensor) -> Tensor:
        """An item is blank, all zeros, until it has a second user or a prior from attributes."""
        # The all-time count, unlike the lists of users, follows merges.
        users = pick(self._buffer.levels, items)[:, -1].exp().round().float()
        few = (users < TRUSTED_USERS).nonzero()[:, 0]
        trust = (users[few, None] - 1).clamp(min=0) / (TRUSTED_USERS - 1)
        priors = self._from_attributes(items[few])
        # The average fills in for what the attributes do not explain.
        said = priors.norm(dim=1, keepdim=True)
        priors += (1 - said) * average
        # Attributes hold a learned embedding in place, so with them it is trusted sooner.
        mixed = _between(priors, learned[few], trust.sqrt())
        mixed = priors.lerp(learned[few], trust).lerp(mixed, said)
        return learned.index_copy(0, few, mixed.masked_fill(said + trust == 0, 0))

    def _from_attributes(self, items: Tensor) -> Tensor:
        """An attribute's first user counts for nothing, since they may be the item's own."""
        by_item, rows = self._attributes.by_item, self._network.attributes.rows
        owners, numbers = by_item.whole(items)
        trust = (pick(self._of_attributes, numbers)[:, 1:] != _NOBODY).float().mean(dim=1)
        weights = pick(pick(by_item.lengths, items), owners).rsqrt() * trust
        sums = rows.new_zeros(len(items), rows.shape[1])
        sums.index_add_(0, owners, pick(rows, numbers) * weights[:, None])
        most_trust = rows.new_zeros(len(items)).scatter_reduce_(0, owners, trust, "amax")
        return unit(sums, SOFTNESS) * most_trust[:, None]


def _between(starts: Tensor, ends: Tensor, shares: Tensor) -> Tensor:
    """Interpolates direction and length apart. A plain mean is shorter, and would rank lower."""
    lengths = starts.norm(dim=1, keepdim=True).lerp(ends.norm(dim=1, keepdim=True), shares)
    return unit(starts.lerp(ends, shares)) * lengths


def _enrol(table: Tensor, rows: Tensor, users: Tensor) -> None:
    """Put each user in their row's first free place, unless they are in it or it is full."""
    for column in table.T:
        present = pick(table, rows)
        waits = (present[:, -1] == _NOBODY) & (present != users[:, None]).all(dim=1)
        rows, users = rows[waits], users[waits]
        is_free = column[rows] == _NOBODY
        column.scatter_reduce_(0, rows[is_free], users[is_free], "amax")
