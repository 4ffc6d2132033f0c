"""How much of the best an index finds, and how hard it must look."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ..ranking.arrays import Floats, Ints
from ..ranking.events import History
from ..ranking.model import Model
from ..ranking.queries import likeness
from ..ranking.recommend import Scorer, Search
from ..ranking.sets import ItemSet
from .search import CodedIndex, Reach

_K = 10
_TUNED_RECALL = 0.995  # Leaves room for other users, and for the model to move.
_SLACKS = (*np.linspace(-0.3, 0.6, 31).tolist(), np.inf)
_SPARES = (10, 20, 40, 80, 160, 320, 1000)
_SLACK_IN_HAND = 0.03
_ONE_ROUND_SHARE = 0.9
_FEWEST_USERS, _SIMILAR_ITEMS = 64, 64


class Exam(NamedTuple):
    """Queries, the items that their lists leave out, and the lowest score of each top 10."""

    model: Model
    queries: list[Floats]
    barred: list[Ints]
    bars: list[float]

    @classmethod
    def of(cls, model: Model, queries: list[Floats], barred: list[Ints]) -> Self:
        lists = cls(model, queries, barred, [])._lists(None)
        return cls(model, queries, barred, [scores.min(initial=np.inf) for scores in lists])

    @classmethod
    def of_users(cls, model: Model, histories: Sequence[History]) -> Self:
        return cls.of(model, [*map(model.query, histories)], [h.items for h in histories])

    def recall(self, index: Search) -> float:
        """By score, since items may tie."""
        hits = [s >= bar - 1e-4 for s, bar in zip(self._lists(index), self.bars, strict=True)]
        found = np.concatenate([np.ones(0, np.bool_), *hits])
        return float(found.mean()) if len(found) else 1.0

    def _lists(self, index: Search | None) -> list[Floats]:
        everything = ItemSet.where(np.ones(self.model.size, np.bool_))
        return [
            Scorer(self.model, index, query).best(everything.without(barred), _K).scores
            for query, barred in zip(self.queries, self.barred, strict=True)
        ]


def tune(index: CodedIndex, model: Model, histories: Sequence[History]) -> None:
    """On these users, and on items like their last. Lone items stand in for users who lack."""
    rng = np.random.default_rng(model.version)
    lone = rng.integers(0, model.size, (max(_FEWEST_USERS - len(histories), 0), 1))
    histories = [*histories, *(History(item, np.full(1, model.clock)) for item in lone)]
    last = [history.items[-1:] for history in histories[:_SIMILAR_ITEMS]]
    exams = (
        Exam.of_users(model, histories),
        Exam.of(model, [likeness(model, i) for i in last], last),
    )
    index.reaches = [_reach(index, exam) for exam in exams]


def _reach(index: CodedIndex, exam: Exam) -> Reach:
    def suffices(reach: Reach) -> bool:
        index.reaches = [reach, reach]
        return exam.recall(index) >= _TUNED_RECALL

    def with_slack(slack: float, spare: int) -> Reach:
        """Most queries should need only their first round."""
        queries = np.array(exam.queries)
        margins = slack * np.linalg.norm(queries[:, : -exam.model.counts.shape[1]], axis=1)
        needed = (index.centres @ queries.T > exam.bars - margins).sum(axis=0)
        return Reach(
            slack, min(int(np.quantile(needed, _ONE_ROUND_SHARE)) + 1, len(index.sizes)), spare
        )

    place = bisect_left(_SLACKS[:-1], True, key=lambda s: suffices(with_slack(s, _SPARES[-2])))
    reach = with_slack(_SLACKS[place] + _SLACK_IN_HAND, _SPARES[-1])
    fewer = (reach._replace(spare=spare) for spare in _SPARES[:-1])
    return next(filter(suffices, fewer), reach)
