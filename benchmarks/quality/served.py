"""Replays MovieTweetings through a live server and its index, and sets that against `evaluate`."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.common import datasets
from tiderank.client import Client, Event
from tiderank.core.events import Events
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.scoring import score
from tiderank.evaluation.splits import Split
from tiderank.evaluation.summary import figures
from tiderank.ranking.metrics import gains
from tiderank.runtime.settings import Settings
from tiderank.runtime.supervisor import Supervisor

K = 10


def as_sent(events: Events) -> list[Event]:
    columns = events.users.tolist(), events.items.tolist(), events.times.tolist()
    return [
        Event(str(user), str(item), time=time) for user, item, time in zip(*columns, strict=True)
    ]


def replay(client: Client, split: Split) -> float:
    """As in `evaluate`, the model may learn a window only once all of it has been scored.

    So a user's earlier events of the same window go along as `recent_item_ids`.
    """
    client.record_events(as_sent(split.fit))
    places = []
    for round_ in split.rounds:
        client.wait_until_learned()
        window, recent = as_sent(round_.then_learn), {}
        for event in window:
            earlier = recent.setdefault(event.user_id, [])
            listed = client.recommend(event.user_id, K, recent_item_ids=earlier).item_ids
            places.append([*listed, event.item_id].index(event.item_id) + 1)
            earlier.append(event.item_id)
        client.record_events(window)
    return float(gains(np.array(places), K).mean())


def main() -> None:
    split = datasets.split("movietweetings")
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
