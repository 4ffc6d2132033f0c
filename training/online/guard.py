"""Compares a new model with the one in service, by AUC on recent events."""

from collections.abc import Sequence

import numpy as np

from ...ranking.model import Model, UnsoundModelError
from .live import Case

_NEGATIVES = 512
_FEWEST_CASES = 32
_CHANCE, _NOISE = 0.5, 0.15


class RegressionCheck:
    """Measures the served model up front, since applying a delta changes its rows."""

    def __init__(self, served: Model | None, cases: Sequence[Case]) -> None:
        self._cases = cases
        self._served_auc = None
        if served and len(cases) >= _FEWEST_CASES and served.with_events:
            # Items that only the new model knows would count against it alone.
            known = served.with_events.members()
            self._negatives = np.random.default_rng(served.version).choice(known, _NEGATIVES)
            self._served_auc = self._auc(served)

    def check(self, model: Model) -> None:
        """Refuses a model that has lost over half of the served one's lead over chance."""
        if (served := self._served_auc) is None:
            return
        if served - (new := self._auc(model)) > max((served - _CHANCE) / 2, _NOISE):
            raise UnsoundModelError(
                f"model {model.version} puts recent events above {new:.0%} of other items, and the "
                f"one in service above {served:.0%}"
            )

    def _auc(self, model: Model) -> float:
        """The share of the negatives that an event's item outscores. It is steady on few events."""
        queries = model.queries([case.history for case in self._cases])
        # Any model ranks blank items last, which would hide how badly it ranks the rest.
        queries = model.blanks_as_average(queries)
        own = (queries * model.rows(np.array([case.target for case in self._cases]))).sum(axis=1)
        leads = own[:, None] - queries @ model.rows(self._negatives).T
        return float(np.sign(leads).mean() / 2 + _CHANCE)
