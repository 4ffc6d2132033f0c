"""The fault run's callers. Each keeps a ledger, and resends only what was not acknowledged."""

import gzip
import json
import random
import time
import uuid
from collections import Counter
from itertools import count

from stored import redis_of, served

from tiderank.cli import backups, exporting
from tiderank.client import Client, Event, Filter, Item, TiderankError
from tiderank.client.calls import Calls

ITEMS = 2400  # Enough for lists to come through the index.
USERS_EACH, ITEMS_EACH = 40, 20
LONG_ITEMS, LONG_VISIT = 600, 1200  # Such a visit has the long form too.
DOOMED, DOOMED_SPAN = "doomed", (1e9, 1.1e9)  # Only events on this item have those times.


def tags_of(number):
    return ["common", *["rare"] * (number % 200 == 0)]


def patient_client(address, tally):
    """Tries each call again until it is answered."""
    client = Client(address, timeout=10, retry_seconds=0)
    call_once = client._connection.call

    async def call(name, request):
        give_up = time.monotonic() + 180
        while True:
            try:
                return await call_once(name, request)
            except TiderankError as error:
                is_passing = error.code in ("UNAVAILABLE", "DEADLINE_EXCEEDED")
                if not is_passing or time.monotonic() > give_up:
                    raise
                tally["resends"] += 1
                time.sleep(0.1)

    client._connection.call = call
    client._calls = Calls(client._connection)
    return client


class Shopper:
    """Alone in writing to its users and its items, so it knows exactly what a list may hold.

    Each event has a mark of its own, as its `recommendation_id`.
    """

    def __init__(self, number, address, seed):
        self.rng, self.name = random.Random(f"{seed} {number}"), f"caller-{number}"
        self.tally, self.violations = Counter(), []
        self.client = patient_client(address, self.tally)
        self.ledger = {f"{self.name}-{n}": [] for n in range(USERS_EACH)}
        self.kept, self.doomed = [], []  # The marks that have been acknowledged.
        self.hidden = {f"{self.name}-item-{n}": False for n in range(ITEMS_EACH)}
        self.long_user, self._marks = None, (f"{number}-{n}" for n in count())
        self.client.upsert_items(Item(i, tags=[self.name]) for i in self.hidden)

    def begin_long_history(self, length):
        self.long_user = next(iter(self.ledger))
        self.send(self.long_user, self.long_user, length)

    def run(self, done):
        while not done.wait(0.05):
            rng = self.rng
            user_id = (rng.random() < 0.1 and self.long_user) or rng.choice(list(self.ledger))
            as_id = f"visitor-{rng.getrandbits(60)}" if rng.random() < 0.3 else user_id
            is_long = user_id == self.long_user and rng.random() < 0.05
            self.send(as_id, user_id, LONG_VISIT if is_long else rng.randint(1, 4))
            if rng.random() < 0.2:
                item_id = rng.choice(list(self.hidden))
                self.hidden[item_id] ^= True
                self.client.upsert_items([Item(item_id, hidden=self.hidden[item_id])])
            self.check_list(user_id)

    def send(self, as_id, user_id, length):
        """Half of the events are backfills. A visitor then logs in."""
        rng, items = self.rng, LONG_ITEMS if user_id == self.long_user else ITEMS
        times = (rng.choice([None, time.time() - rng.uniform(0, 1e6)]) for _ in range(length))
        events = [self._event(as_id, str(rng.randrange(items)), when) for when in times]
        doomed = self._event(as_id, DOOMED, rng.uniform(*DOOMED_SPAN))
        self.client.record_events([*events, doomed])
        self.kept += [event.recommendation_id for event in events]
        self.doomed.append(doomed.recommendation_id)
        self.client.merge_user(visitor_id=as_id, user_id=user_id)
        self.ledger[user_id] += [event.item_id for event in events]

    def check_list(self, user_id):
        k = self.rng.choice([1, 10, 100])
        tags = self.rng.choice([["common", self.name], [self.name], ["rare"]])
        eligible = {i for i, hidden in self.hidden.items() if self.name in tags and not hidden}
        eligible |= {str(n) for n in range(ITEMS) if {*tags} & {*tags_of(n)}}
        eligible -= {*self.ledger[user_id]}
        listed = self.client.recommend(user_id, k, filter=Filter(any_tags=tags)).item_ids
        self.tally["lists"] += 1
        if not len(listed) == len({*listed} & eligible) == min(k, len(eligible)):
            self.violations.append(f"{user_id} got {listed} for {tags} and k = {k}")

    def _event(self, user_id, item_id, when):
        mark = next(self._marks)
        return Event(user_id, item_id, time=when, event_id=mark, recommendation_id=mark)


class Operator:
    """In turn deletes a range of time, exports, and takes a backup and restores it elsewhere."""

    def __init__(self, address, shoppers, folder, new_store):
        self.tally, self.violations = Counter(), []
        self.client = patient_client(address, self.tally)
        self._shoppers, self._folder, self._new_store = shoppers, folder, new_store
        self._deleted = set()

    def run(self, done):
        while True:
            for chore in (self.delete_range, self.export, self.delete_range, self.back_up):
                chore()
                self.tally[chore.__name__] += 1
            if done.wait(2):
                return

    def delete_range(self):
        doomed = {mark for shopper in self._shoppers for mark in [*shopper.doomed]}
        self.client.delete_events(*DOOMED_SPAN)
        self._deleted = doomed

    def export(self):
        kept, file = self._kept(), self._folder / f"{uuid.uuid4().hex}.jsonl.gz"
        exporting.export_events(self.client.list_columns(), file)
        with gzip.open(file, "rt") as lines:
            self._check(
                "an export", kept, (json.loads(line)["recommendation_id"] for line in lines)
            )
        file.unlink()

    def back_up(self):
        kept, file = self._kept(), self._folder / f"{uuid.uuid4().hex}.gz"
        written = backups.write(self.client, file)
        with served(store := self._new_store()) as spare:
            backups.restore(spare, file, may_merge=False)
            self._check("a restore", kept, (e.recommendation_id for e in spare.list_events()))
            if spare.status().events != written["event"]:
                self.violations.append("a backup holds an event twice")
        redis_of(store).flushall(asynchronous=True)
        file.unlink()

    def _kept(self):
        return {mark for shopper in self._shoppers for mark in [*shopper.kept]}

    def _check(self, what, kept, marks):
        found = Counter(marks)
        faults = {
            "lacks": kept - found.keys(),
            "doubles": {mark for mark, times in found.items() if times > 1},
            "has the deleted": self._deleted & found.keys(),
        }
        self.violations += [
            f"{what} {fault} {sorted(own)[:9]}" for fault, own in faults.items() if own
        ]
