"""A generated grocer, whose habits only the second stage can learn."""

import numpy as np
from planted import START

from tiderank.evaluation.log import Row

DAY = 86_400
PRODUCTS, PHONES = 120, 6


def households(count=150, weeks=20, seed=0, start=START):
    """Each shops weekly: one own product, two that they buy every other week, and two at random.

    They have a country, of whose `local` products they often buy one. Some look at phones, and then
    buy one with its case.
    """
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        user, country = f"home-{number}", ("de", "fr", "it")[number % 3]
        weekly, *alternating = rng.choice(PRODUCTS, 5, replace=False)
        phone_week, offset = rng.integers(weeks), rng.uniform(0, 7 * DAY)
        for week in range(weeks):
            time, context = start + offset + week * 7 * DAY, (f"country:{country}",)
            products = [weekly, *alternating[week % 2 :: 2], *rng.choice(PRODUCTS, 2)]
            lines = [f"food-{product}" for product in products]
            lines += [f"local-{country}-{rng.integers(12)}"] * int(rng.random() < 0.5)
            if week == phone_week:
                looked = rng.permutation(PHONES)[:3]
                rows += [
                    Row(user, f"phone-{phone}", "view", time - 60 * (1 + place), context)
                    for place, phone in enumerate(looked)
                ]
                lines += [f"phone-{looked[0]}", f"case-{looked[0]}"]
            lines = rng.permutation(sorted(set(lines))).tolist()
            rows += [Row(user, line, "purchase", time, context) for line in lines]
    return sorted(rows, key=lambda row: row.time)
