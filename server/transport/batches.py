"""Takes concurrent calls from their bytes to their replies' bytes, each stage for all at once."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .calls import Call, CallError, explained

MAX_BATCHED_BYTES = 8192  # Parsing a longer request would hold up the others.


class Job(NamedTuple):
    call: Call
    body: bytes
    started: float


Outcome = bytes | CallError | None  # None: the call must be answered alone.


def run_together(
    parse: Callable[[Call, bytes], Any], encode: Callable[[Any], bytes], jobs: Sequence[Job]
) -> list[Outcome]:
    """Never raises."""
    outcomes: list[Any] = [None] * len(jobs)
    places, asked, answer = [], [], None
    for place, (call, body, _) in enumerate(jobs):
        assert call.batching
        kind, answer = call.batching
        try:
            asked.append((kind, parse(call, body)))
            places.append(place)
        except Exception as error:
            outcomes[place] = error
    try:
        replies = [
            own if own is None or isinstance(own, Exception) else encode(own)
            for own in (answer(asked) if answer else ())
        ]
    except Exception as error:
        replies = [error] * len(asked)
    for place, reply in zip(places, replies, strict=True):
        outcomes[place] = reply
    return _counted(jobs, outcomes)


def _counted(jobs: Sequence[Job], outcomes: list[Any]) -> list[Outcome]:
    successes: Counter[Call] = Counter()
    for place, ((call, _, started), outcome) in enumerate(zip(jobs, outcomes, strict=True)):
        if outcome is not None:
            call.note_time(started)
            if isinstance(outcome, Exception):
                outcomes[place] = call.refused(explained(outcome))
            else:
                successes[call] += 1
    for call, count in successes.items():
        call.note_successes(count)
    return outcomes
