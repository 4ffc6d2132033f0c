"""Range filters with many names of numbers, such as each shop's stock."""

import random
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

from tiderank.core import facets
from tiderank.core.catalogue import Catalogue, Filter, Item
from tiderank.core.facets import Range

NAMES = [f"shop-{n}" for n in range(300)]


def listed(catalogue, *ranges):
    return set(catalogue.eligible([Filter(ranges=ranges)], [{}], 0)[0].members().tolist())


def test_ranges_on_hundreds_of_names_follow_changes_and_unpack_no_item(monkeypatch):
    rng, catalogue, stock = random.Random(0), Catalogue(), {}
    for _ in range(4):
        for number in rng.sample(range(200), 120):
            stock[number] = {name: float(rng.randrange(9)) for name in rng.sample(NAMES, 100)}
            catalogue.put(Item(number, str(number), numbers=stock[number]))
        with monkeypatch.context() as patch:
            patch.delattr(Catalogue, "item")
            for name in NAMES[:100]:
                expected = {n for n, own in stock.items() if 2 <= own.get(name, -1) <= 5}
                assert listed(catalogue, Range(name, 2, 5)) == expected
            assert listed(catalogue, *map(Range, stock[number])) == {number}


def test_memory_follows_the_values_that_are_stored():
    catalogue = Catalogue()
    catalogue.put(Item(99_999, "last"))
    tracemalloc.start()
    try:
        for turn in range(10):
            for place, name in enumerate(NAMES):
                number = 99_000 + place
                numbers = {name: float(turn), f"{name}-in-week-{turn}": 1.0}
                catalogue.put(Item(number, str(number), numbers=numbers))
        for price in range(20_000):
            catalogue.put(Item(0, "0", numbers={"price": float(price)}))
        used, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert used < 1000 * 2 * len(NAMES)  # One dense column would take 800 kB.
    assert listed(catalogue, Range(NAMES[7], 9)) == {99_007}


def test_a_scan_blocks_nobody_and_sees_the_catalogue_as_it_was(monkeypatch):
    catalogue, scanning, proceed = Catalogue(), threading.Event(), threading.Event()
    for number in range(20):
        catalogue.put(Item(number, str(number), numbers={"price": float(number)}))
    scan = facets._mark_within

    def held_scan(*arguments):
        if not scanning.is_set():
            scanning.set()
            assert proceed.wait(30)
        scan(*arguments)

    monkeypatch.setattr(facets, "_mark_within", held_scan)
    cheap = Range("price", max=2)
    with ThreadPoolExecutor(1) as caller:
        held = caller.submit(listed, catalogue, cheap)
        assert scanning.wait(30)
        catalogue.put(Item(9, "9", numbers={"price": 1.0}))
        assert listed(catalogue, cheap) == {0, 1, 2, 9}
        proceed.set()
    assert held.result() == {0, 1, 2}
    assert listed(catalogue, cheap) == {0, 1, 2, 9}
