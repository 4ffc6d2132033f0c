"""Does a long stream wear the model down? Online against freshly fitted, on the same events.

One model is fitted on the first tenth of the log, and learns the next eight tenths as a stream,
without a refit. The other is fitted on all nine tenths. Both then replay the last tenth.
"""

from dataclasses import replace

from benchmarks.common import datasets
from tiderank.core.events import Events
from tiderank.evaluation import splits
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.scoring import score
from tiderank.evaluation.summary import figures
from tiderank.training.settings import TrainingSettings

EVENTS_AT_ONCE = 500


class Streamed(Tiderank):
    def fit(self, events: Events, item_count: int) -> None:
        first = len(events) // 9
        super().fit(events[:first], int(events.items[:first].max()) + 1)
        for start in range(first, len(events), EVENTS_AT_ONCE):
            some = events[start : start + EVENTS_AT_ONCE]
            self.learn(some, int(some.items.max()) + 1)
        self.learn(Events.none(), item_count)


def main() -> None:
    print("| data | events streamed | online | freshly fitted | ratio |")
    for name in ("movietweetings", "online-retail"):
        log = datasets.load(name)
        whole = splits.replay(log)
        rounds = whole.rounds[80:]
        split = replace(whole, fit=log.events[: rounds[0].positions[0]], rounds=rounds)
        online, fresh = (
            figures(score(kind(TrainingSettings(), log), split, 10))["ndcg"].value
            for kind in (Streamed, Tiderank)
        )
        streamed = len(split.fit) * 8 // 9
        print(f"| {name} | {streamed:,} | {online:.4f} | {fresh:.4f} | {online / fresh:.1%} |")


if __name__ == "__main__":
    main()
