"""The fast paths give what the plain definitions give."""

from collections import Counter

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from tiderank.files import cells, columnar
from tiderank.files.occurrences import Occurrences

MOMENTS = st.builds(
    lambda moment, form, zone: moment.isoformat(*form) + zone,
    st.datetimes(),
    st.sampled_from([(" ", "seconds"), ("T", "minutes"), ("T", "milliseconds"), ("T", "auto")]),
    st.sampled_from(["", "Z", " UTC", "+01:00", "-0530", " +0100"]),
)
NUMBERS = st.from_regex(r"-?[0-9]{1,19}([.,][0-9]{1,4})?", fullmatch=True)


def assert_alike(written, parse, shortcut):
    fast, plain = (
        columnar.convert(pa.array(written), parse, pa.float64(), own) for own in (shortcut, None)
    )
    assert fast == plain


@given(st.lists(MOMENTS | NUMBERS | st.just("") | st.dates().map(str), min_size=1, max_size=4))
def test_times(written):
    assert_alike(written, lambda cell: cells.seconds("time", cell, lambda: None), columnar.times)


@given(st.lists(st.from_regex(r"[-+1-9][0-9]{8}[.1][.,1][0-9e][0-9]", fullmatch=True), max_size=4))
def test_fractions_of_seconds(written):
    written = ["1700000000.25", *written]
    assert_alike(written, lambda cell: cells.seconds("time", cell, lambda: None), columnar.times)
    assert columnar.times(pa.array(written[:1])).to_pylist() == [1700000000.25]


@given(st.lists(NUMBERS | st.just(""), min_size=1, max_size=4), st.sampled_from(["point", "comma"]))
def test_numbers(written, mark):
    assert_alike(written, lambda cell: cells.number("n", cell, lambda _: mark), columnar.numbers)


def test_equal_rows_are_counted_across_batches():
    occurrences, counts, random = Occurrences(), Counter(), np.random.default_rng(0)
    for size in (1, 50_000, 3, 40_000, 30_000, 5):
        users, items = random.integers(0, 200, (2, size))
        expected = []
        for pair in zip(users.tolist(), items.tolist(), strict=True):
            counts[pair] += 1
            expected.append(counts[pair])
        columns = [pa.array(users).cast(pa.string()), pa.array(items)]
        assert occurrences.number(columns).tolist() == expected
