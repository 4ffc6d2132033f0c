"""The baselines: popularity, the user's own items, trending and item k-NN."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..core.arrays import Doubles, Floats, largest, ragged, with_room
from ..core.events import UNDATED, Events
from .splits import Case


class Popular:
    def __init__(self) -> None:
        self._counts: Doubles = np.zeros(0)

    def fit(self, events: Events, item_count: int) -> None:
        self.learn(events, item_count)

    def learn(self, events: Events, item_count: int) -> None:
        self._counts = with_room(self._counts, item_count)[:item_count]
        self._counts += np.bincount(events.items, minlength=item_count)

    def scores(self, cases: Sequence[Case]) -> Floats:
        return np.tile(self._counts.astype(np.float32), (len(cases), 1))


class OwnItems(Popular):
    """The user's own items, newest first or by their number of events. Popular ones fill up."""

    def __init__(self, by_count: bool) -> None:
        super().__init__()
        self._by_count = by_count

    def scores(self, cases: Sequence[Case]) -> Floats:
        scores = super().scores(cases)
        for row, case in zip(scores, cases, strict=True):
            newest_first = case.history.items[case.history.items < len(row)][::-1]
            items, ages, counts = np.unique(newest_first, return_index=True, return_counts=True)
            worst_first = items[np.lexsort((-ages, counts * self._by_count))]
            row[worst_first] = row.max() + 1 + np.arange(len(items))
        return scores


class Trending:
    """Decayed counts, at whichever half-life has best predicted the events so far."""

    _HALF_LIVES_EVENTS = np.array([100, 300, 2000, 10_000, 100_000])[:, None]
    _TRIALS = 200
    _MERIT_KEPT = 0.98

    def __init__(self) -> None:
        self._counts: Doubles = np.zeros((len(self._HALF_LIVES_EVENTS), 0))
        self._merits: Doubles = np.zeros(len(self._HALF_LIVES_EVENTS))
        self._popular = Popular()

    def fit(self, events: Events, item_count: int) -> None:
        for rows in np.array_split(np.arange(len(events)), self._TRIALS):
            self.learn(events[rows], item_count)

    def learn(self, events: Events, item_count: int) -> None:
        self._popular.learn(events, item_count)
        self._counts = np.pad(self._counts, [(0, 0), (0, item_count - self._counts.shape[1])])
        items = events.items[events.times != UNDATED]
        arrivals = np.bincount(items, minlength=item_count)
        self._merits *= self._MERIT_KEPT
        for row, counts in enumerate(self._counts):
            hits = arrivals[largest(counts, 10)]
            self._merits[row] += (hits / np.log2(2 + np.arange(len(hits)))).sum()
            weights = 0.5 ** (np.arange(len(items))[::-1] / self._HALF_LIVES_EVENTS[row])
            counts *= 0.5 ** (len(items) / self._HALF_LIVES_EVENTS[row])
            counts += np.bincount(items, weights, item_count)

    def scores(self, cases: Sequence[Case]) -> Floats:
        counts = self._counts[self._merits.argmax()].astype(np.float32)
        return counts + np.float32(1e-12) * self._popular.scores(cases)  # Popularity breaks ties.


class ItemKnn:
    """Cosine similarity between items' sets of users, summed over the history with a decay.

    Where that says nothing, as for a new user, the trending list fills in.
    """

    _NEIGHBOURS = 200
    _ITEMS_AT_ONCE = 512
    _STALE_SHARE = 0.01  # Similarities are computed anew once the log has grown by this much.

    def __init__(self, decay: float = 0.7) -> None:
        self._decay = decay
        self._log: list[Events] = []
        self._item_count = self._fitted_events = 0
        self._similar = sparse.csr_array((0, 0))
        self._trending = Trending()

    def fit(self, events: Events, item_count: int) -> None:
        self._trending.fit(events, item_count)
        self._add(events, item_count)

    def learn(self, events: Events, item_count: int) -> None:
        self._trending.learn(events, item_count)
        self._add(events, item_count)

    def scores(self, cases: Sequence[Case]) -> Floats:
        newest_first = [case.history.items[::-1] for case in cases]
        rows, ages = ragged(np.array([len(items) for items in newest_first]))
        items, weights = np.concatenate(newest_first), self._decay**ages
        used = (items < self._item_count) & (weights > 1e-6)
        entries = weights[used].astype(np.float32), (rows[used], items[used])
        histories = sparse.csr_array(entries, shape=(len(cases), self._item_count))
        sums = sparse.csr_array(histories @ self._similar).toarray()
        return sums + 1e-12 * self._trending.scores(cases[:1])

    def _add(self, events: Events, item_count: int) -> None:
        self._log.append(events)
        total = sum(map(len, self._log))
        if total > self._fitted_events * (1 + self._STALE_SHARE):
            self._similar, self._fitted_events = self._neighbours(item_count), total
        self._similar.resize((item_count, item_count))
        self._item_count = item_count

    def _neighbours(self, item_count: int) -> sparse.csr_array:
        by_item = interactions(self._log, item_count).T.tocsr()
        lengths = np.sqrt(np.maximum(np.diff(by_item.indptr), 1), dtype=np.float32)
        by_item = sparse.diags_array(1 / lengths) @ by_item
        by_user, columns, values = by_item.T.tocsr(), [], []
        for start in range(0, item_count, self._ITEMS_AT_ONCE):
            block = by_item[start : start + self._ITEMS_AT_ONCE] @ by_user
            for first, last in zip(block.indptr, block.indptr[1:], strict=False):
                kept = slice(first, last)
                if last - first > self._NEIGHBOURS:
                    order = block.data[kept].argpartition(-self._NEIGHBOURS)
                    kept = first + order[-self._NEIGHBOURS :]
                columns.append(block.indices[kept])
                values.append(block.data[kept])
        starts = np.cumsum([0, *map(len, columns)])
        arrays = np.concatenate(values), np.concatenate(columns), starts
        return sparse.csr_array(arrays, shape=(item_count, item_count))


def interactions(log: Sequence[Events], item_count: int) -> sparse.csr_array:
    """[users, items], with 1 wherever there was an event."""
    users = np.concatenate([events.users for events in log])
    items = np.concatenate([events.items for events in log])
    entries = np.ones(len(users), np.bool_), (users, items)  # Repeats add up to True.
    happened = sparse.csr_array(entries, shape=(users.max() + 1, item_count))
    return sparse.csr_array(happened, dtype=np.float32)
