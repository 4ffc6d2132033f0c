"""What a history's length costs its own calls, and how long those hold up another caller."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from benchmarks.serving.ingest import untrained
from tiderank.client import Client, Event, Item

LENGTHS, ITEMS, ROUNDS = (200, 20_000, 200_000), 20_000, 9
START = 1.7e9

rng = np.random.default_rng(0)


def events(user_id: str, count: int, item: int | None = None) -> list[Event]:
    """At random times of a year, so nearly all are backfills."""
    times, items = rng.uniform(START, START + 3e7, count), rng.integers(0, ITEMS, count)
    return [
        Event(user_id, str(own if item is None else item), time=at)
        for at, own in zip(times.tolist(), items.tolist(), strict=True)
    ]


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def report_costs(client: Client) -> None:
    def calls(user_id: str) -> dict[str, Callable[[], object]]:
        return {
            "one new event": partial(client.record_events, [Event(user_id, "1")]),
            "one backfilled event": partial(client.record_events, events(user_id, 1)),
            "Recommend": partial(client.recommend, user_id),
            "1,000 backfilled on one item": partial(client.record_events, events(user_id, 1000, 0)),
        }

    rounds = []
    for _ in range(ROUNDS):
        client.delete_user(str(LENGTHS[0]))
        client.record_events(events(str(LENGTHS[0]), LENGTHS[0]))
        rounds.append([[*map(seconds, calls(str(length)).values())] for length in LENGTHS])
    print("| ms |", *(f"{length:,} events |" for length in LENGTHS), "longest / shortest |")
    for name, own in zip(calls(""), np.array(rounds).transpose(2, 1, 0), strict=True):
        medians = (f"{1000 * median:.1f} |" for median in np.median(own, axis=1))
        print(f"| {name} |", *medians, f"{np.median(own[-1] / own[0]):.2f} |")


def report_stalls(client: Client, bystander: Client) -> None:
    def longest_wait(done: threading.Event) -> float:
        waits = []
        while not done.wait(0.002):
            waits.append(seconds(partial(bystander.record_events, [Event("bystander", "1")])))
            waits.append(seconds(partial(bystander.recommend, "somebody")))
        return max(waits, default=0)

    longest = str(LENGTHS[-1])
    client.record_events([Event("member", "1")])
    chores = {
        "1,000 backfills": partial(client.record_events, events(longest, 1000, 0)),
        "a listing": lambda: sum(1 for _ in client.list_events()),
        "a merge": partial(client.merge_user, visitor_id=longest, user_id="member"),
        "a deletion of half": partial(client.delete_events, START, START + 1.5e7, user_id="member"),
        "DeleteUser": partial(client.delete_user, "member"),
    }
    print(f"| on {LENGTHS[-1]:,} events | seconds | a bystander's longest call |")
    for name, chore in chores.items():
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(longest_wait, done := threading.Event())
            try:
                taken = seconds(chore)
                time.sleep(0.1)
            finally:
                done.set()
        print(f"| {name} | {taken:.2f} | {waiting.result():.3f} |")


def main() -> None:
    with untrained() as (server, _), Client(server.address) as bystander:
        server.client.upsert_items(Item(str(n)) for n in range(ITEMS))
        for length in LENGTHS:
            server.client.record_events(events(str(length), length))
        report_costs(server.client)
        report_stalls(server.client, bystander)


if __name__ == "__main__":
    main()
