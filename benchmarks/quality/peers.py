"""Other libraries' models, as methods for `tiderank.evaluation.scoring`."""

from collections.abc import Sequence

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from lightfm import LightFM
from scipy import sparse

from tiderank.core.arrays import Floats, ragged
from tiderank.core.events import Events
from tiderank.evaluation.baselines import Trending, interactions
from tiderank.evaluation.splits import Case


class Refitted:
    """A batch model in a stream: fitted anew every few windows, with trending for whom it lacks."""

    def __init__(self, refit_every: int) -> None:
        self._refit_every = refit_every
        self._log: list[Events] = []
        self._trending = Trending()

    def fit(self, events: Events, item_count: int) -> None:
        self._trending.fit(events, item_count)
        self._log.append(events)
        self.train(sparse.csr_matrix(interactions(self._log, item_count)))

    def learn(self, events: Events, item_count: int) -> None:
        self._trending.learn(events, item_count)
        self._log.append(events)
        if (len(self._log) - 1) % self._refit_every == 0:
            self.train(sparse.csr_matrix(interactions(self._log, item_count)))

    def scores(self, cases: Sequence[Case]) -> Floats:
        scores, (own, served) = self._trending.scores(cases), self.predict(cases)
        scores[served] = -np.inf
        scores[served, : own.shape[1]] = own[served]
        return scores

    def train(self, matrix: sparse.csr_matrix) -> None:
        raise NotImplementedError

    def predict(self, cases: Sequence[Case]) -> tuple[np.ndarray, np.ndarray]:
        """Scores for the items of the last fit, and which cases they mean anything for."""
        raise NotImplementedError


class ImplicitAls(Refitted):
    """The user's embedding is solved anew for each case, from the history at that moment."""

    def __init__(self, factors: int, regularisation: float, alpha: float) -> None:
        super().__init__(refit_every=5)
        self._options = {"factors": factors, "regularization": regularisation, "alpha": alpha}

    def train(self, matrix: sparse.csr_matrix) -> None:
        self._model = AlternatingLeastSquares(**self._options, iterations=10, random_state=0)
        self._model.fit(matrix, show_progress=False)

    def predict(self, cases: Sequence[Case]) -> tuple[np.ndarray, np.ndarray]:
        factors = self._model.item_factors
        rows = ragged(np.array([len(case.history.items) for case in cases]))[0]
        items = np.concatenate([case.history.items for case in cases])
        known = items < len(factors)
        entries = np.ones(known.sum(), np.float32), (rows[known], items[known])
        histories = sparse.csr_matrix(entries, (len(cases), len(factors)))
        users = self._model.recalculate_user(np.arange(len(cases)), histories)
        return users @ factors.T, np.diff(histories.indptr) > 0


class LightFmWarp(Refitted):
    def __init__(self, epochs: int, draws: int) -> None:
        super().__init__(refit_every=10)
        self._epochs, self._draws = epochs, draws

    def train(self, matrix: sparse.csr_matrix) -> None:
        self._model = LightFM(64, loss="warp", max_sampled=self._draws, random_state=0)
        self._model.fit(matrix, epochs=self._epochs)
        self._users = np.flatnonzero(np.diff(matrix.indptr))

    def predict(self, cases: Sequence[Case]) -> tuple[np.ndarray, np.ndarray]:
        model, users = self._model, np.array([case.user for case in cases])
        known = np.isin(users, self._users)
        user_factors = model.user_embeddings[np.where(known, users, 0)]
        return user_factors @ model.item_embeddings.T + model.item_biases, known
