"""The served trend: the counts as of now, mixed with those from before any recent silence.

A silence may be a night, or the time between an imported log and the first live event. One event
after it would age every other count, and leave its own item in the lead. So the old trend is served
on, and fades into the new one as more users come.
"""

from torch import Tensor

from ..tensors import ragged
from .replay_buffer import ReplayBuffer

_HOUR = 3600
_SILENCE_SECONDS = 8 * _HOUR
_TRICKLE_SECONDS = 72 * _HOUR  # If the newest votes took longer than this, that is a silence too.
_VOTES_PER_USER = 3  # A user's newest few events are votes. Only votes fade the old trend.
_NEWEST_VOTES = 150
_HALVING_VOTES = 10
_VOTE_HALF_LIFE_SECONDS = 16 * _HOUR  # Old votes count for less against the old trend.
_SEARCHED_EVENTS = (512, 8192, 131_072, 2_097_152)  # Widened until there are enough votes.


def served_levels(buffer: ReplayBuffer) -> Tensor:
    """Every item's levels. Without a silence they are the replay buffer's own, not a copy."""
    levels, votes = buffer.levels[: buffer.item_count], _newest_votes(buffer)
    if not len(votes) or not _holds_silence(buffer, int(votes[0])):
        return levels
    last, share = _end_of_activity(buffer.clock - buffer.clocks[votes])
    moment = votes[last : last + 1] + 1
    items = buffer.active_items[: int(buffer.active_count)]
    elapsed = buffer.rates * buffer.clock
    now = (levels[items] - elapsed).exp()
    counts = now.lerp(buffer.trend.at(moment, items)[0].double().expm1(), share)
    # The two slowest counts tell how many users an item has, and whether it is new.
    counts[:, -2], counts[:, -1] = counts[:, -2].maximum(now[:, -2]), now[:, -1]
    return levels.index_copy(0, items, counts.log() + elapsed)


def _newest_votes(buffer: ReplayBuffer) -> Tensor:
    """The positions of the newest votes, in order."""
    votes = buffer.active_items[:0]
    for searched in _SEARCHED_EVENTS:
        start = max(buffer.size - searched, 0)
        users, order = buffer.users[start : buffer.size].flip(0).sort(stable=True)
        places = ragged(users.unique_consecutive(return_counts=True)[1])[1]
        votes = (buffer.size - 1 - order[places < _VOTES_PER_USER]).sort().values
        if len(votes) >= _NEWEST_VOTES or not start:
            break
    return votes[-_NEWEST_VOTES:]


def _holds_silence(buffer: ReplayBuffer, start: int) -> bool:
    """Whether a silence follows `start`. Repeats are ignored, or one user could hide it."""
    is_new = buffer.repeats[start : buffer.size] == 0
    is_new[0] = is_new[-1] = True
    pauses = buffer.clocks[start : buffer.size][is_new].diff()
    return bool((pauses > _SILENCE_SECONDS).any() or pauses.sum() > _TRICKLE_SECONDS)


def _end_of_activity(ages: Tensor) -> tuple[int, float]:
    """The last vote of the old busy period, and the weight that its trend still has.

    That need not be the last one before the silence, since a log may end in stragglers.
    """
    fresh = 0.5 ** (ages / _VOTE_HALF_LIFE_SECONDS)
    shares = 0.5 ** ((fresh.sum() - fresh.cumsum(0)) / _HALVING_VOTES)
    votes_in_hour_before = (ages - ages[:, None] < _HOUR).tril().sum(dim=1)
    left = votes_in_hour_before * shares * (ages > _SILENCE_SECONDS)
    last = int((left >= left.max() / 2).nonzero()[-1])
    return last, float(shares[last])
