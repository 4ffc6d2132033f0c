"""Compares a new model with the one in service, by AUC on recent events."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Floats
from ...ranking.model import Model, UnsoundModelError
from .live import Case

_NEGATIVES, _DRAWN = 512, 8192  # The rest stand in for those that the new model retires.
_FEWEST_CASES = 32
_CHANCE, _NOISE = 0.5, 0.15


class RegressionCheck:
    """Measures the served model up front, since applying a delta changes its rows."""

    def __init__(self, served: Model | None, cases: Sequence[Case]) -> None:
        self._cases = cases
        self._served_wins = None
        if served and len(cases) >= _FEWEST_CASES and served.with_events:
            # Items that only the new model knows would count against it alone.
            known = served.with_events.members()
            self._negatives = np.random.default_rng(served.version).choice(known, _DRAWN)
            self._targets = np.array([case.target for case in cases])
            self._had_rows = served.has_rows(self._targets)
            self._served_wins = self._wins(served)

    def check(self, model: Model) -> None:
        """Refuses a model that has lost over half of the served one's lead over chance."""
        if self._served_wins is None:
            return
        # Items that the new model has retired say nothing of it, as targets or as negatives.
        cases = np.flatnonzero(model.has_rows(self._targets) | ~self._had_rows)
        negatives = np.flatnonzero(model.has_rows(self._negatives))[:_NEGATIVES]
        if len(cases) < _FEWEST_CASES or not len(negatives):
            return
        pairs = np.ix_(cases, negatives)
        served, new = self._served_wins[pairs].mean(), self._wins(model)[pairs].mean()
        if served - new > max((served - _CHANCE) / 2, _NOISE):
            raise UnsoundModelError(
                f"model {model.version} puts recent events above {new:.0%} of other items, and the "
                f"one in service above {served:.0%}"
            )

    def _wins(self, model: Model) -> Floats:
        """Whether each event's item outscores each negative. Their mean is steady on few events."""
        queries = model.queries([case.history for case in self._cases])
        # Any model ranks blank items last, which would hide how badly it ranks the rest.
        queries = model.blanks_as_average(queries)
        own = (queries * model.rows(self._targets)).sum(axis=1)
        leads = own[:, None] - queries @ model.rows(self._negatives).T
        return np.sign(leads) / 2 + _CHANCE
