"""Kills and pauses a server's processes under traffic, and audits it against its own ledger."""

import contextlib
import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import psutil
from harness import Server

from tiderank.client import Client, Event, Filter, Item, TiderankError

ROLES = ("worker", "trainer", "builder", "redis")
ITEMS = 2400  # Enough for lists to come through the index.
CALLERS, USERS_EACH, ITEMS_EACH = 3, 40, 20
FLAGS = (
    "--dimensions",
    16,
    "--subset-size",
    128,
    "--max-passes",
    2,
    "--checkpoint-seconds",
    0.5,
    "--index-seconds",
    0.2,
)
# A fault aimed at a write strikes when that file is seen half-written.
AIMS = {"checkpoint": "trainer", "snapshot": "trainer", "index": "builder"}


@dataclass
class Outcome:
    faults: Counter = field(default_factory=Counter)
    events: int = 0
    lists: int = 0
    resends: int = 0
    violations: list = field(default_factory=list)


class Caller:
    """Alone in writing to its users and its items, so it knows exactly what a list may hold."""

    def __init__(self, number, address, seed):
        self.rng, self.name = random.Random(f"{seed} {number}"), f"caller-{number}"
        self.client = Client(address, timeout=5, retry_seconds=0)
        self.ledger = {f"{self.name}-{n}": [] for n in range(USERS_EACH)}
        self.hidden = {f"{self.name}-item-{n}": False for n in range(ITEMS_EACH)}
        self.outcome = Outcome()

    def until_answered(self, call, *arguments, **options):
        """What has been acknowledged is never sent again, so a loss cannot be papered over."""
        give_up = time.monotonic() + 180
        while True:
            try:
                return call(*arguments, **options)
            except TiderankError as error:
                if (
                    error.code not in ("UNAVAILABLE", "DEADLINE_EXCEEDED")
                    or time.monotonic() > give_up
                ):
                    raise
                self.outcome.resends += 1
                time.sleep(0.1)

    def run(self, done):
        self.until_answered(
            self.client.upsert_items, [Item(i, tags=[self.name]) for i in self.hidden]
        )
        while not done.wait(0.05):
            user_id = self.rng.choice(list(self.ledger))
            item_id = self.rng.choice(list(self.hidden))
            self.send_events(user_id)
            if self.rng.random() < 0.2:
                self.hidden[item_id] ^= True
                self.until_answered(
                    self.client.upsert_items, [Item(item_id, hidden=self.hidden[item_id])]
                )
            self.check_list(user_id)

    def send_events(self, user_id):
        """A third of the time as a visitor who then logs in."""
        as_id = f"visitor-{self.rng.getrandbits(60)}" if self.rng.random() < 0.3 else user_id
        events = [
            Event(as_id, str(self.rng.randrange(ITEMS))) for _ in range(self.rng.randint(1, 4))
        ]
        self.until_answered(self.client.record_events, events)
        self.until_answered(self.client.merge_user, visitor_id=as_id, user_id=user_id)
        self.ledger[user_id] += [event.item_id for event in events]

    def check_list(self, user_id):
        k = self.rng.choice([1, 10, 100])
        tags = self.rng.choice([["common", self.name], [self.name], ["rare"]])
        eligible = {i for i, hidden in self.hidden.items() if self.name in tags and not hidden}
        eligible |= {str(n) for n in range(ITEMS) if {*tags} & {*tags_of(n)}} - {
            *self.ledger[user_id]
        }
        listed = self.until_answered(
            self.client.recommend, user_id, k, filter=Filter(any_tags=tags)
        ).item_ids
        self.outcome.lists += 1
        if not len(listed) == len({*listed} & eligible) == min(k, len(eligible)):
            self.outcome.violations.append(f"{user_id} got {listed} for {tags} and k = {k}")


def tags_of(number):
    return ["common", *["rare"] * (number % 200 == 0)]


def strike(server, rng):
    """Returns what was done, or None if the victim was down or its aim did not show."""
    aim = rng.choice([*AIMS, *[None] * 7])
    role, verb = AIMS.get(aim) or rng.choice(ROLES), rng.choice(["kill", "pause"])
    with contextlib.suppress(psutil.NoSuchProcess):
        victim, give_up = server.child(role), time.monotonic() + 5
        while aim and not is_writing(server, aim):
            if time.monotonic() > give_up:
                return None
        victim.suspend()
        moment = f", mid-{aim}" if aim and is_writing(server, aim, newer_than=0.5) else ""
        time.sleep(rng.uniform(0.1, 3) * (verb == "pause"))
        victim.send_signal(signal.SIGKILL if verb == "kill" else signal.SIGCONT)
        return f"{verb} {role}{moment}"


def is_writing(server, kind, newer_than=0.1):
    for folder in (server.data_dir / "models").glob("*"):
        for entry in os.scandir(folder):
            with contextlib.suppress(FileNotFoundError):
                if (
                    entry.name.startswith(kind)
                    and entry.name.endswith(".partial")
                    and time.time() - entry.stat().st_mtime < newer_than
                ):
                    return True
    return False


def run_faults(folder, count, seed):
    outcome, rng, done = Outcome(), random.Random(seed), threading.Event()
    with Server(folder, *FLAGS) as server, ThreadPoolExecutor(CALLERS) as pool:
        server.client.upsert_items(Item(str(n), tags=tags_of(n)) for n in range(ITEMS))
        callers = [Caller(number, server.address, seed) for number in range(CALLERS)]
        running = [pool.submit(caller.run, done) for caller in callers]
        try:
            while not server.client.status().index_version:
                time.sleep(0.1)
            while outcome.faults.total() < count and not any(job.done() for job in running):
                time.sleep(rng.uniform(0.2, 3))
                outcome.faults.update(filter(None, [strike(server, rng)]))
        finally:
            done.set()
        for job in running:
            job.result()
        audit(server, callers, outcome)
    return outcome


def audit(server, callers, outcome):
    client, first = callers[0].client, callers[0]
    first.until_answered(client.status)
    ledger = {user: items for caller in callers for user, items in caller.ledger.items()}
    for user_id, items in ledger.items():
        stored = Counter(e.item_id for e in first.until_answered(client.history, user_id))
        if stored != (sent := Counter(items)):
            outcome.violations.append(f"{user_id} lost {sent - stored} and gained {stored - sent}")
    outcome.events = sum(map(len, ledger.values()))
    for caller in callers:
        outcome.lists += caller.outcome.lists
        outcome.resends += caller.outcome.resends
        outcome.violations += caller.outcome.violations

    # The trainer must have come back by itself, and have counted every item that has an event.
    while server.client.status().training_state in ("failed", "stopped"):
        time.sleep(0.2)
    status, touched = server.client.wait_until_learned(300), {*np.concatenate([*ledger.values()])}
    if status.events != outcome.events:
        outcome.violations.append(f"status counts {status.events} events of {outcome.events}")
    if not {*server.client.trending(min(len(touched), 1000), half_life=1e9).item_ids} <= touched:
        outcome.violations.append("the model has counted other items than those with events")
