"""The quick ways in and out of protobuf, against protobuf's own."""

import json

import numpy as np
import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st

from tiderank.core.catalogue import Catalogue, Item
from tiderank.protos.v1 import recommender_pb2 as pb
from tiderank.server.handlers.replies import ListReply
from tiderank.server.handlers.validation import InvalidError
from tiderank.server.transport.encoding import as_json, as_wire
from tiderank.server.transport.json_codec import fill, to_json

TEXT = st.text(st.characters(codec="utf-8"), max_size=5) | st.just('"},é' * 200)
NUMBERS = st.floats(-1024, 1024, width=32, allow_subnormal=False)
ENTRIES = st.fixed_dictionaries(
    {
        "item_id": TEXT.filter(bool),
        "title": TEXT,
        "reason": st.sampled_from(["new", "taste"]),
        "tags": st.lists(TEXT, max_size=2, unique=True),
        "numbers": st.dictionaries(TEXT, NUMBERS, max_size=2),
        "score": NUMBERS,
    }
)
FIELDS = {
    "model_version": 2**40,
    "recommendation_id": "r",
    "next_page_token": "",
    "degraded": False,
    "variant": "é",
    "use_old_row": True,
}


@given(st.lists(ENTRIES, max_size=4))
def test_a_list_is_encoded_as_its_message_would_be(entries):
    catalogue, numbers = Catalogue(), [*range(len(entries))]
    reasons, scores = ([own[field] for own in entries] for field in ("reason", "score"))
    reply = ListReply(FIELDS, catalogue, numbers, reasons, [], np.array(scores, np.float32), True)
    for n in numbers:  # What is kept of these must not outlast them.
        catalogue.put(Item(n, "old"))
    as_wire(reply), as_json(reply)
    for n, own in enumerate(entries):
        catalogue.put(
            Item(n, own["item_id"], own["title"], tuple(own["tags"]), numbers=own["numbers"])
        )
    message = pb.RecommendResponse(items=entries, **FIELDS)
    batch = pb.BatchRecommendResponse(lists=[message] * 2)
    for ours, theirs in [(reply, message), ([reply] * 2, batch), ([], pb.BatchRecommendResponse())]:
        assert type(theirs).FromString(as_wire(ours)) == theirs
        assert json_format.Parse(as_json(ours), type(theirs)()) == theirs
    written, expected = json.loads(as_json(reply)), to_json(message)
    for own in (*written["items"], *expected["items"]):
        own["score"] = np.float32(own["score"])
    assert written == expected


VALUES = [True, 7, 2**31, 1.0, 1.5, float("inf"), "7", "\ud800", ["a"], [None], [["a"]], {}, None]


@pytest.mark.parametrize("value", VALUES, ids=ascii)
@pytest.mark.parametrize("field", ["k", "exploreShare", "include_seen", "scenario", "context"])
def test_a_field_is_read_as_protobuf_reads_it(field, value):
    try:
        expected = json_format.ParseDict({field: value}, pb.RecommendRequest())
    except json_format.ParseError:
        with pytest.raises(InvalidError, match="cannot be read"):
            fill(pb.RecommendRequest(), {field: value})
    else:
        fill(request := pb.RecommendRequest(), {field: value})
        assert request == expected
