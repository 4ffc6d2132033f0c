"""Kills and pauses a server's processes under traffic, and audits it against its own ledger."""

import contextlib
import os
import random
import signal
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import psutil
from callers import DOOMED, ITEMS, Operator, Shopper, tags_of
from harness import Server, eventually, redis_server

from tiderank.client import Item
from tiderank.core.event_types import EventTypes
from tiderank.server.replica import Replica
from tiderank.store.connection import Connection
from tiderank.store.store import Store

ROLES = ("worker", "trainer", "builder", "redis")
SHOPPERS, FAULTS_PER_AUDIT = 3, 100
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
    tally: Counter = field(default_factory=Counter)
    violations: list = field(default_factory=list)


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


def run_faults(folder, count, seed, long_history):
    outcome, rng = Outcome(), random.Random(seed)
    with Server(folder, *FLAGS) as server, redis_server(folder, "--appendonly", "no") as spare:

        def new_store():
            return Store(Connection(spare, uuid.uuid4().hex), str(folder / "none"), EventTypes({}))

        server.client.upsert_items(Item(str(n), tags=tags_of(n)) for n in range(ITEMS))
        shoppers = [Shopper(number, server.address, seed) for number in range(SHOPPERS)]
        shoppers[0].begin_long_history(long_history)
        shoppers[1].send("visitor", "caller-1-0", 100)
        callers = [*shoppers, Operator(server.address, shoppers, folder, new_store)]
        eventually(lambda: server.client.status().index_version, "there is an index", 300)
        while (struck := outcome.faults.total()) < count:
            due = min(count - struck, FAULTS_PER_AUDIT)
            outcome.faults += under_traffic(server, callers, due - due // 5, rng)
            # A deletion has the trainer read all histories anew, which would hide a wrong count.
            outcome.faults += under_traffic(server, shoppers, due // 5, rng)
            outcome.violations += audit(server, shoppers)
            outcome.tally["audits"] += 1
    outcome.tally["events"] = sum(len(shopper.kept) + len(shopper.doomed) for shopper in shoppers)
    outcome.tally["longest"] = len(shoppers[0].ledger[shoppers[0].long_user])
    for caller in callers:
        outcome.tally += caller.tally
        outcome.violations += caller.violations
    return outcome


def under_traffic(server, callers, count, rng):
    faults, done = Counter(), threading.Event()
    with ThreadPoolExecutor(len(callers)) as pool:
        running = [pool.submit(caller.run, done) for caller in callers]
        try:
            while faults.total() < count and not any(job.done() for job in running):
                time.sleep(rng.uniform(0.2, 3))
                faults.update(filter(None, [strike(server, rng)]))
            version = callers[0].client.status().model_version
            eventually(
                lambda: callers[0].client.status().model_version > version + 10,
                "the trainer has learned on for a while",
                300,
            )
        finally:
            done.set()
        for job in running:
            job.result()
    return faults


def audit(server, shoppers):
    """Yields what differs from the ledgers, while nobody writes."""
    client, events, users = shoppers[0].client, 0, Counter()
    for user_id, items in (entry for shopper in shoppers for entry in shopper.ledger.items()):
        stored, sent = Counter(e.item_id for e in client.history(user_id)), Counter(items)
        events += stored.total()
        users.update(sent.keys())
        del stored[DOOMED]
        if stored != sent:
            yield f"{user_id} lost {sent - stored} and gained {stored - sent}"

    # The trainer must have come back by itself, and have counted each item's users once.
    eventually(lambda: client.status().training_state not in ("failed", "stopped"), "it is back")
    if (status := client.wait_until_learned(600)).events != events:
        yield f"status counts {status.events} events of {events}"
    counted = counted_users(server)
    del counted[DOOMED]  # Deleted events leave the trend later.
    if counted != users:
        yield f"the trend lacks {users - counted} and has {counted - users} too many"


def counted_users(server):
    """Each item's count of all time, in the model that is published."""
    connection = Connection(f"unix://{server.data_dir}/redis/redis.sock", "tiderank")
    replica = Replica(Store(connection, str(server.data_dir / "models"), EventTypes({})), "cpu")
    eventually(replica.refresh, "the model is loaded")
    items = replica.model.with_events.members()
    counts = np.expm1(replica.model.rows(items)[:, -1]).round().astype(int).tolist()
    return Counter(dict(zip((replica.catalogue.ids[item] for item in items), counts, strict=True)))
