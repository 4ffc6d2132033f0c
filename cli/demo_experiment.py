"""The demo's experiment: real lists and a real report, on made-up shoppers' made-up fortnight."""

import random
import time

from ..client import Client, Event, Experiment, ListRules, Participant, Report, Scenario, Variant
from .shop import DAY_SECONDS, Shop

SCENARIO = "home"

_VARIANTS = Variant("best sellers", 0.5, list="trending"), Variant("personal", 0.5)
_DAYS = 14
_CLICKS_FAVOURITE, _CLICKS_OTHER, _BUYS, _RETURNS = 0.25, 0.1, 0.4, 0.05  # Chances, for each item.
_BUYS_ANYWAY = 0.5  # The chance of an order that has nothing to do with the row.


def run_experiment(client: Client, shop: Shop, seed: int = 0) -> Report:
    """Shoppers click more on their favourite departments. They do not know their variant."""
    rng, start = random.Random(seed), time.time() - _DAYS * DAY_SECONDS
    experiment = Experiment(1, _VARIANTS, start)
    rules = ListRules(k=5, include_attributes=True)
    client.restore(scenarios=[Scenario(SCENARIO, rules, _VARIANTS, [experiment])])
    rows = client.batch_recommend([*shop.favourites], scenario=SCENARIO)
    participants, events = [], []
    for (shopper, favourites), row in zip(shop.favourites.items(), rows, strict=True):
        shown_at = start + rng.uniform(0, _DAYS - 0.1) * DAY_SECONDS
        participants.append(Participant(SCENARIO, 1, shopper, row.variant, shown_at, lists=1))
        if rng.random() < _BUYS_ANYWAY:
            wanted = rng.choice([own for own in shop.items if favourites[0] in (own.tags or ())])
            price = wanted.numbers["price"]
            events.append(Event(shopper, wanted.item_id, "purchase", shown_at + 600, value=price))
        for item in row.items:
            clicks = _CLICKS_FAVOURITE if set(favourites) & set(item.tags) else _CLICKS_OTHER
            steps = ("click", clicks), ("purchase", _BUYS), ("refund", _RETURNS)
            for minutes, (kind, chance) in enumerate(steps, 1):
                if rng.random() >= chance:
                    break
                value = None if kind == "click" else item.numbers["price"]
                at, quoted = shown_at + 60 * minutes, row.recommendation_id
                events.append(Event(shopper, item.item_id, kind, at, "", quoted, value))
    client.restore(participants=participants)  # Only a restore can date a list back.
    client.record_events(events)
    return client.get_report(SCENARIO)
