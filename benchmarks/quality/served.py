"""Replays a log through a live server and its index, and sets that against `evaluate`."""

import argparse
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import datasets
from tiderank.client import Client, Event, Item
from tiderank.core.events import Events
from tiderank.evaluation import splits
from tiderank.evaluation.log import Log
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.scoring import score
from tiderank.evaluation.summary import figures
from tiderank.ranking.metrics import gains
from tiderank.runtime.settings import Settings
from tiderank.runtime.supervisor import Supervisor

K = 10


def as_sent(log: Log, events: Events) -> list[Event]:
    columns = (own.tolist() for own in (events.users, events.items, events.types, events.times))
    return [
        Event(str(user), log.item_ids[item], log.types.names[kind], time)
        for user, item, kind, time in zip(*columns, strict=True)
    ]


def replay(client: Client, split: splits.Split) -> float:
    """As in `evaluate`, the model may learn a window only once all of it has been scored.

    So a user's earlier events of the same window go along as `recent_item_ids`, or for a next
    visit, are left out.
    """
    log, start, ndcgs = split.log, len(split.fit), []
    client.upsert_items(Item(i.item_id, i.title, i.tags) for i in log.catalogue)
    client.record_events(as_sent(log, split.fit))
    for round_ in split.rounds:
        client.wait_until_learned()
        window = as_sent(log, round_.then_learn)
        for position, targets in zip(round_.positions - start, round_.targets, strict=True):
            user_id, earlier = window[position].user_id, window[:position]
            recent = [e.item_id for e in earlier if e.user_id == user_id and split.name == "replay"]
            row = client.recommend(user_id, K, recent_item_ids=recent, include_seen=log.repeats)
            hits = np.flatnonzero(np.isin(row.item_ids, [log.item_ids[own] for own in targets]))
            ndcgs.append(gains(1 + hits, K).sum() / gains(1 + np.arange(len(targets)), K).sum())
        client.record_events(window)
        start += len(window)
    return float(np.mean(ndcgs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", choices=["movietweetings", "groceries"])
    if (name := parser.parse_args().data) == "groceries":
        split = splits.next_visit(datasets.load(name, with_items=True, repeats=True))
    else:
        split = datasets.split(name)
    with TemporaryDirectory() as folder:
        settings = Settings(data_dir=Path(folder), grpc_port=0, http_port=0)
        with Supervisor(settings, logging.WARNING) as supervisor:
            client = Client(settings.address(supervisor.settings.grpc_port))
            served, status = replay(client, split), client.status()
    offline = figures(score(Tiderank(settings, split.log), split, K))["ndcg"].value
    print(f"NDCG@10 served {served:.4f}, by evaluate {offline:.4f}: {served / offline:.1%}")
    print(f"At the end: model {status.model_version}, index {status.index_version}")
    print(f"Status said: live NDCG {status.live_ndcg:.4f}, trending {status.trending_ndcg:.4f}")


if __name__ == "__main__":
    main()
