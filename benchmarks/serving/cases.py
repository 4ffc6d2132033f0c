"""The requests that shops make, as JSON, each for many users and with varied rules."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.json_format import ParseDict

from benchmarks.common.generated import BRANDS, DEPARTMENTS
from benchmarks.common.shops import HEAVY_USERS, Server
from tiderank.protos.v1 import recommender_pb2 as pb

USERS = 20_000
PLAIN, REALISTIC = "Recommend", "all rules"
_SCENARIO = "everything"
_DIVERSITY = {"max_per_tag": 2, "tag_prefix": "department-"}
_PATHS = {"SimilarItems": "similar", "BoughtTogether": "together", "RankItems": "rank"}

Body = dict[str, Any]


class Case(NamedTuple):
    method: str
    bodies: list[Body]

    @property
    def kind(self) -> str:
        return _PATHS.get(self.method, self.method.lower())

    def messages(self) -> list[Any]:
        return [ParseDict(body, getattr(pb, f"{self.method}Request")()) for body in self.bodies]


def all_rules(most_price: int) -> Body:
    return {
        "filter": {"no_tags": ["brand-7"], "ranges": [{"name": "price", "max": most_price}]},
        "seen": [{"type": "purchase"}, {"type": "view", "within": "3600s"}],
        "boosts": [{"tag": "sale", "amount": 1}],
        "diversity": _DIVERSITY,
        "explore_share": 0.2,
        "include_attributes": True,
    }


def plain_requests() -> list[pb.RecommendRequest]:
    users = np.random.default_rng(0).permutation(USERS).tolist()
    return [pb.RecommendRequest(user_id=f"user-{user}") for user in users]


def cases(server: Server, count: int = 4000) -> dict[str, Case]:
    """Items are drawn from events, so the popular ones are asked about the most."""
    other = {"boosts": [{"tag": "sale", "amount": 0.5}]}
    variants = [{"name": "a", "share": 0.5}, {"name": "b", "share": 0.5, "rules": other}]
    server.http("/v1/scenarios", {"name": _SCENARIO, "rules": all_rules(150), "variants": variants})
    used = [event.item_id for n in range(400) for event in server.client.history(f"user-{n}")]
    rng = np.random.default_rng(0)

    def case(method: str, fields: Callable[[], Body]) -> Case:
        users = rng.permutation(USERS)[:count].tolist()
        return Case(method, [{"user_id": f"user-{user}", **fields()} for user in users])

    def recommend(fields: Callable[[], Body]) -> Case:
        return case("Recommend", fields)

    def items(count: int) -> Callable[[], Body]:
        return lambda: {"item_ids": [used[n] for n in rng.choice(len(used), count)]}

    def only(tag: str, tags: int) -> Callable[[], Body]:
        return lambda: {"filter": {"all_tags": [f"{tag}-{rng.integers(tags)}"]}}

    def boost() -> Body:
        return {"boosts": [{"tag": "sale", "amount": int(rng.integers(1, 5)) / 2}]}

    return {
        PLAIN: recommend(dict),
        "k = 100": recommend(lambda: {"k": 100}),
        "a boost on a tenth": recommend(boost),
        "two per department": recommend(lambda: {"diversity": _DIVERSITY}),
        "exploration": recommend(lambda: {"explore_share": 0.2}),
        REALISTIC: recommend(lambda: all_rules(10 * int(rng.integers(10, 20)))),
        "all rules, as an experiment": recommend(lambda: {"scenario": _SCENARIO}),
        "only one brand": recommend(only("brand", BRANDS)),
        "only one department": recommend(only("department", DEPARTMENTS)),
        "10,000 events": recommend(lambda: {"user_id": f"user-{rng.integers(-HEAVY_USERS, 0)}"}),
        "SimilarItems": case("SimilarItems", items(1)),
        "SimilarItems of three": case("SimilarItems", items(3)),
        "Trending": case("Trending", dict),
        "BoughtTogether": case("BoughtTogether", items(1)),
        "RankItems of 100": case("RankItems", items(100)),
        "Explain": case("Explain", lambda: {"item_id": used[rng.integers(len(used))]}),
    }
