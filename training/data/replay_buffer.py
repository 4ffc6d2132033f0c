"""The replay buffer: positive events, each with the history and the trend that preceded it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ...core.arrays import ragged as ragged_on_host
from ...core.events import UNDATED, Events
from ...ranking.trend import NO_EVENTS, RATES, TREND_TERMS
from ..tensors import pick, ragged, scan, with_room
from .past import EarlierTrend
from .ragged import RaggedArray
from .views import Histories, PastTrend

_BLOCK_EVENTS = 65_536  # Bounds the scratch for the trend of one addition.
_NOBODY = -(2**63)  # The token that forgotten events are left with.
_FULL_REPEATS = 3  # A view, a cart and a purchase count in full. Later repeats weigh ever less.


class ReplayBuffer:
    """An event log on the device. A moment is a position in it: the number of events known.

    Each event records its item's trend just after it. That gives any item's trend at any past
    moment, so a replayed event competes with what was trending then, and never counts itself.
    """

    def __init__(self, device: torch.device) -> None:
        def column(dtype: torch.dtype, *shape: int) -> Tensor:
            return torch.zeros(1, *shape, dtype=dtype, device=device)

        self.device = device
        self.size = 0
        self.item_count = 0
        self.clock = UNDATED
        self.rates = torch.tensor(RATES, device=device)
        self.levels = column(torch.float64, TREND_TERMS).fill_(NO_EVENTS)
        self.user_numbers: dict[int, int] = {}
        self._user_count = 0
        self._merged_into: dict[int, int] = {}  # From a visitor's token to their user's.
        self.users = column(torch.int32)
        self.items = column(torch.int32)
        self.times = column(torch.float64)
        self.weights = column(torch.float32)
        self.depths = column(torch.int32)  # How many events the user had before this one.
        self.previous = column(torch.int32)  # The depth of their last on the same item, or -1.
        self.repeats = column(torch.int32)  # How many they had on the same item.
        self.gaps = column(torch.float32)  # The time since their newest on it, or infinity.
        self.clocks = column(torch.float64)
        self.levels_after = column(torch.float32, TREND_TERMS)  # Relative to the clock.
        self.levels_before = column(torch.float32, TREND_TERMS).fill_(NO_EVENTS)
        self.active_items = column(torch.int64)  # The items that have events, oldest first.
        self.active_count = column(torch.int64)
        self.by_user = RaggedArray(device)
        self.by_item = RaggedArray(device)

    def reserve_items(self, count: int) -> None:
        self.item_count = max(self.item_count, count)
        self.levels = with_room(self.levels, count, NO_EVENTS)
        self.levels_before = with_room(self.levels_before, count, NO_EVENTS)
        self.by_item.reserve(count)

    def add_earlier(self, earlier: EarlierTrend) -> None:
        """Unless the buffer is empty, the past trend of an item lacks it until its next event."""
        items, levels = (torch.tensor(own, device=self.device) for own in earlier[:2])
        self._activate(items[~self.have_events(items) & (self.by_item.lengths[items] == 0)])
        self.levels[items] = self.levels[items].logaddexp(levels)
        if not self.size:
            self.clock = max(self.clock, earlier.clock)
            self._start_clock(self.clock)

    def add(self, events: Events) -> None:
        tokens, places = np.unique(events.users, return_inverse=True)
        users = np.array([self._number(token) for token in tokens.tolist()], np.int64)[places]
        columns = users, events.items, events.times, events.weights
        self.append(*(torch.tensor(np.asarray(own), device=self.device) for own in columns))

    def append(self, users: Tensor, items: Tensor, times: Tensor, weights: Tensor) -> None:
        """The users are given by number."""
        if not len(items):
            return
        start = self.size
        positions = torch.arange(start, start + len(items), device=self.device)
        self.reserve_items(int(items.max()) + 1)
        self.by_user.reserve(self._user_count)
        firsts = items[self.by_item.extend(items, positions) == 0]
        self._activate(firsts[~self.have_events(firsts)])
        if not start:
            self._start_clock(max(self.clock, float(times[0])))
        self.users = _appended(self.users, start, users)
        self.items = _appended(self.items, start, items)
        self.times = _appended(self.times, start, times)
        self.depths = _appended(self.depths, start, self.by_user.extend(users, positions))
        self.clocks = _appended(self.clocks, start, times.cummax(0).values.clamp(min=self.clock))
        _, previous, repeats, gaps = self._repeats(users.unique(), start)
        self.previous = _appended(self.previous, start, previous)
        self.repeats = _appended(self.repeats, start, repeats)
        self.gaps = _appended(self.gaps, start, gaps)
        self.weights = _appended(self.weights, start, weights / _damping(repeats))
        self.size += len(items)
        self.levels_after = with_room(self.levels_after, self.size)
        self._count(positions)
        self.clock = max(self.clock, float(times.max()))

    def rewind(self, size: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """As it was with that many events. Returns the others, as `append` takes them."""
        later = torch.arange(size, self.size, device=self.device)
        users, items = self.users[later].long(), self.items[later].long()
        for rows, owners in ((self.by_user, users), (self.by_item, items)):
            rows.lengths.index_add_(0, owners, -torch.ones_like(owners))
        self.active_count -= (~self.have_events(self._recount(later))).sum()
        self.size, self.clock = size, float(self.trend.clock_at(later.new_tensor([size])))
        return users, items, self.times[later], self.weights[later] * _damping(self.repeats[later])

    def merge_users(self, pairs: Sequence[tuple[int, int]]) -> Tensor:
        """As if each visitor's events had been the user's. Returns the items that it recounted."""
        numbers, moves = self.user_numbers, {}
        for visitor, user in pairs:
            if visitor != (user := self._owner(user)):
                if visitor in numbers and visitor not in self._merged_into:
                    moves[visitor] = user
                self._merged_into[visitor] = user
        if not moves:
            return self.active_items[:0]
        visitors, users = self.active_items.new_tensor(
            [(numbers[visitor], self._number(user)) for visitor, user in moves.items()]
        ).T
        self.by_user.reserve(self._user_count)
        rows, moved = self.by_user.whole(visitors)
        self.users[moved] = pick(users, rows).int()
        users = users.unique()
        joined = torch.cat([moved, self.by_user.whole(users)[1]]).sort().values
        self.by_user.clear(torch.cat([visitors, users]))
        self.depths[joined] = self.by_user.extend(self.users[joined].long(), joined).int()

        positions, previous, repeats, gaps = self._repeats(users, 0)
        changed = positions[gaps != self.gaps[positions]]
        self.weights[positions] *= _damping(self.repeats[positions]) / _damping(repeats)
        self.previous[positions], self.repeats[positions] = previous, repeats
        self.gaps[positions] = gaps
        return self._recount(changed)

    def forget_users(self, tokens: Sequence[int]) -> Tensor:
        """Their events are left with no user, weight or trend. Returns the items it recounted."""
        known = [self.user_numbers.pop(token) for token in tokens if token in self.user_numbers]
        if not known:
            return self.active_items[:0]
        positions = self.by_user.whole(users := self.active_items.new_tensor(known))[1]
        self.by_user.clear(users)
        self.users[positions], self.times[positions] = self._number(_NOBODY), self.clocks[positions]
        self.by_user.reserve(self._user_count)
        self.weights[positions], self.depths[positions], self.previous[positions] = 0, 0, -1
        self.gaps[positions], self.repeats[positions] = 0, 1  # An instant repeat adds no trend.
        return self._recount(positions)

    def have_events(self, items: Tensor) -> Tensor:
        return pick(self.levels, items)[:, -1] > NO_EVENTS

    def histories(self, users: Tensor, depths: Tensor) -> Histories:
        return Histories(users, depths, self.by_user, self.items, self.previous)

    @property
    def trend(self) -> PastTrend:
        return PastTrend(
            self.by_item, self.clocks, self.levels_after, self.levels_before, self.rates
        )

    def time_before(self, users: Tensor, depths: Tensor) -> Tensor:
        """The time of the last of each user's first `depth` events."""
        positions = self.by_user.at(users, (depths - 1).clamp(min=0))
        return torch.where(depths > 0, pick(self.times, positions), UNDATED)

    def _owner(self, token: int) -> int:
        while token in self._merged_into:
            token = self._merged_into[token]
        return token

    def _number(self, token: int) -> int:
        number = self.user_numbers.setdefault(self._owner(token), self._user_count)
        self._user_count += number == self._user_count
        return number

    def _activate(self, items: Tensor) -> None:
        self.active_items = _appended(self.active_items, int(self.active_count), items)
        self.active_count += len(items)

    def _start_clock(self, clock: float) -> None:
        self.clocks[0] = clock
        self.levels_before.copy_(self.levels - clock * self.rates)

    def _repeats(self, users: Tensor, start: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For the users' events from `start` on: positions, `previous`, `repeats` and `gaps`."""
        rows, positions = self.by_user.whole(users)
        pairs, order = (rows << 32 | pick(self.items, positions)).sort(stable=True)
        positions = pick(positions, order)
        repeats = ragged(pairs.unique_consecutive(return_counts=True)[1])[1]
        times = pick(self.times, positions)
        gaps = (times - scan(times.clone(), pairs, torch.maximum).roll(1)).clamp(min=0)
        previous = torch.where(repeats > 0, pick(self.depths, positions).roll(1), -1)
        new = (positions >= start).nonzero()[:, 0]
        new = new[positions[new].argsort()]
        gaps = torch.where(repeats > 0, gaps, torch.inf)
        return positions[new], previous[new], repeats[new].int(), gaps[new].float()

    def _recount(self, changed: Tensor) -> Tensor:
        """Recompute each item's trend from its first changed event on. Returns the items."""
        items, rows = self.items[changed].long().unique(return_inverse=True)
        firsts = torch.full_like(items, self.size).scatter_reduce_(0, rows, changed.long(), "amin")
        kept = self.by_item.count_below(items, firsts)
        latest = self.by_item.at(items, (kept - 1).clamp(min=0)) * (kept > 0)
        levels = pick(self.levels_after, latest).where(kept[:, None] > 0, self.levels_before[items])
        self.levels[items] = levels + pick(self.clocks, latest)[:, None] * self.rates
        rows, places = ragged(pick(self.by_item.lengths, items) - kept)
        self._count(self.by_item.at(pick(items, rows), pick(kept, rows) + places))
        return items

    def _count(self, positions: Tensor) -> None:
        """Each item's events must be in order."""
        for block in positions.split(_BLOCK_EVENTS):
            levels = self._raise_levels(block) - self.clocks[block, None] * self.rates
            self.levels_after[block] = levels.float()

    def _raise_levels(self, positions: Tensor) -> Tensor:
        """Raise the items' levels, and return each event's item's level just after it.

        A repeat only tops its user's share back up to one event, so nobody makes a trend alone.
        """
        items, order = self.items[positions].sort(stable=True)
        gaps = self.gaps[positions[order], None]
        shares = torch.where(gaps.isinf(), 1, -torch.expm1(-gaps * self.rates))
        levels = self.times[positions[order], None] * self.rates + shares.log()
        levels = scan(levels, items, torch.logaddexp).logaddexp(self.levels[items])
        last = items.unique_consecutive(return_counts=True)[1].cumsum(0) - 1
        self.levels[items[last]] = levels[last]
        return levels[order.argsort()]


def _damping(repeats: Tensor) -> Tensor:
    return (repeats + 1 - _FULL_REPEATS).clamp(min=1)


def _appended(column: Tensor, size: int, values: Tensor) -> Tensor:
    column = with_room(column, size + len(values))
    column[size : size + len(values)] = values
    return column


def in_learning_order(events: Events, rng: np.random.Generator) -> Events:
    """Sorted by time. Undated events lead, each user's in order and spread evenly among the rest.

    The spreading mixes users in every batch, and leaves users' last events at the end of the log.
    """
    undated = np.flatnonzero(events.times == UNDATED)
    by_user = undated[np.argsort(events.users[undated], kind="stable")]
    lengths = np.unique(events.users[undated], return_counts=True)[1]
    users, places = ragged_on_host(lengths)
    spread = np.zeros(len(events))
    spread[by_user] = (places + rng.random(len(users))) / lengths[users]
    return events[np.lexsort((spread, events.times))]
