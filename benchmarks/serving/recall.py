"""How much of the exact top 10 a list has, by a worker's code with and without its index."""

import numpy as np

from benchmarks.common import shops
from benchmarks.common.shops import Server
from benchmarks.serving.cases import Case
from tiderank.server.handlers.lists import ListCalls
from tiderank.server.ledger import Ledger
from tiderank.server.replica import Replica

CHECKED_LISTS = 400


def recalls(server: Server, by_name: dict[str, Case]) -> dict[str, float]:
    store = shops.store_of(server.data_dir)
    (replica := Replica(store, "cpu")).refresh()
    index = replica.search

    def tops(case: Case, is_exact: bool) -> list[set[int]]:
        replica.search, found = None if is_exact else index, []
        for seed, request in enumerate(case.messages()[:CHECKED_LISTS]):
            lists = ListCalls(store, replica, Ledger(store), np.random.default_rng(seed))
            found.append({*lists.answer(case.kind, request).items[:10]})
        return found

    def recall(case: Case) -> float:
        pairs = [*zip(tops(case, False), tops(case, True), strict=True)]
        wanted = sum(len(exact) for _, exact in pairs)
        return sum(len(own & exact) for own, exact in pairs) / wanted if wanted else np.nan

    return {name: recall(case) for name, case in by_name.items() if case.method != "Explain"}
