"""A generated outdoor-and-home shop: made-up products, and shoppers with planted tastes."""

import random
from dataclasses import dataclass
from itertools import product

from ..client import Event, Item

DEPARTMENTS = {
    "camping": "Tent, Sleeping Bag, Lantern, Camp Stove, Hammock, Backpack, Headlamp, Tarp",
    "coffee": "Grinder, French Press, Gooseneck Kettle, Moka Pot, Dripper, Tamper, Carafe, Frother",
    "cycling": "Helmet, Bike Lock, Saddle, Floor Pump, Pannier, Jersey, Pedals, Tail Light",
    "garden": "Trowel, Pruners, Watering Can, Planter, Hose Reel, Rake, Trellis, Seed Tray",
    "baking": "Loaf Pan, Rolling Pin, Whisk, Dough Scraper, Cake Stand, Sieve, Muffin Tin, Apron",
    "drawing": "Sketchbook, Easel, Brush Set, Charcoal, Ink Pen, Pastels, Palette, Pencil Case",
    "music": "Ukulele, Metronome, Capo, Tuner, Harmonica, Music Stand, Drumsticks, Guitar Strap",
    "pets": "Dog Bed, Leash, Cat Tower, Chew Toy, Food Bowl, Pet Carrier, Collar, Scratching Post",
}
_STYLES = ("Classic", "Compact", "Deluxe", "Everyday", "Pro")
_PRICES = 9.5, 14, 19.9, 24, 35, 49, 79
_SHOPPERS = 2000
DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Shop:
    items: list[Item]
    events: list[Event]
    favourites: dict[str, list[str]]  # Each shopper's two departments.


def generate_shop(now: float, seed: int = 0) -> Shop:
    """Thirty days of visits. A shopper favours two departments, and a visit keeps to one."""
    rng = random.Random(seed)
    items, shelves = [], {}
    for department, nouns in DEPARTMENTS.items():
        shelf = shelves[department] = []
        for noun, style in product(nouns.split(", "), _STYLES):
            shelf.append(f"{department}-{len(shelf) + 1}")
            price = {"price": _PRICES[len(items) % len(_PRICES)]}
            tags = [department, style.lower()]
            items.append(Item(shelf[-1], f"{style} {noun}", tags, numbers=price))
        rng.shuffle(shelf)  # The front of a shelf sells best.

    events, tastes = [], {}
    for shopper in range(1, _SHOPPERS + 1):
        favourites = tastes[f"shopper-{shopper}"] = rng.sample(list(shelves), 2)
        for _ in range(rng.randint(1, 3)):
            shelf = shelves[rng.choices(favourites, (3, 1))[0]]
            appeal = [1 / (place + 5) for place in range(len(shelf))]
            time = now - rng.uniform(0.05, 30) * DAY_SECONDS
            for item_id in dict.fromkeys(rng.choices(shelf, appeal, k=rng.randint(3, 8))):
                time += rng.uniform(10, 120)
                events.append(Event(f"shopper-{shopper}", item_id, time=time))
    return Shop(items, events, tastes)
