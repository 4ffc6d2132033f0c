import pytest
from hypothesis import given
from hypothesis import strategies as st


def test_ids_may_be_integers_and_times_epoch_seconds(untrained, name):
    events = [
        {"user_id": name, "item_id": 2**70, "time": 1_700_000_000.5},
        {"user_id": name, "item_id": str(2**70), "time": "2023-11-14T23:13:20.5+01:00"},
    ]
    assert untrained.http("/v1/events", {"events": events}) == (
        200,
        {"accepted": 1, "duplicates": 1, "rejected": []},
    )
    _, reply = untrained.http("/v1/recommend", {"user_id": 5, "filter": {"only_item_ids": [2**70]}})
    assert reply.pop("recommendation_id")
    item = {
        "item_id": str(2**70),
        "score": 0,
        "title": "",
        "reason": "new",
        "tags": [],
        "numbers": {},
    }
    assert reply == {
        "items": [item],
        "model_version": "0",
        "next_page_token": "",
        "degraded": False,
        "variant": "",
        "use_old_row": False,
    }


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        ({"time": "yesterday"}, "time"),
        ({"time": 1_700_000_000_000}, "time"),
        ({"time": float("nan")}, "time"),
        ({"time": -1e30}, "time"),
        ({"item_id": 1.5}, "item_id"),
        ({"item_id": True}, "item_id"),
        ({"item_id": None}, "item_id"),
        ({"user_id": "\ud800"}, "user_id"),
        ({"usr_id": "u"}, "'usr_id'"),
    ],
)
def test_an_unreadable_event_is_rejected_alone(untrained, name, bad, named):
    good = {"user_id": name, "item_id": "a"}
    status, reply = untrained.http("/v1/events", {"events": [good, good | bad, good]})
    assert (status, reply["accepted"]) == (200, 2)
    assert [(r["index"], r["reason"].split()[0]) for r in reply["rejected"]] == [(1, named)]


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("recommend", b"", "body"),
        ("recommend", b"\xff{", "body"),
        ("recommend", b"[" * 100_000, "body"),
        ("recommend", b" " * (4 * 2**20 + 1), "body"),
        ("recommend", [], "RecommendRequest"),
        ("recommend", {"user_id": "u", "k": "many"}, "k"),
        ("recommend", {"user_id": "u", "k": 0}, "k"),
        ("recommend", {"user_id": "u", "filter": {"all_tags": "a"}}, "all_tags"),
        ("recommend", {"user_id": "u", "filter": {"tags": ["a"]}}, "'tags'"),
        ("events", {"events": [{}] * 1001}, "events"),
        ("events", {"user_id": "u", "item_id": "i"}, "'user_id'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_400_and_a_reason(untrained, path, body, named):
    status, reply = untrained.http(f"/v1/{path}", body)
    assert (status, reply["code"], reply["message"].split()[0]) == (400, "INVALID_ARGUMENT", named)


FIELDS = "events items user_id item_id time tags hidden k filter no_tags recent_item_ids"
any_json = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_subnormal=False)
    | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=3)
    ),
)


@given(st.sampled_from(FIELDS.split()), any_json)
def test_no_json_is_an_internal_error(untrained, field, value):
    for path, body in [
        ("events", {"events": [{field: value}, value]}),
        ("items", {"items": [{field: value}]}),
        ("events", {field: value}),
        ("recommend", {field: value}),
    ]:
        assert untrained.http(f"/v1/{path}", body)[0] in (200, 400)


def test_an_empty_list_of_tags_clears_them_and_a_missing_one_does_not(untrained, name):
    def listed_after(**fields):
        untrained.http("/v1/items", {"items": [{"item_id": name} | fields]})
        request = {"user_id": "u", "filter": {"all_tags": [name]}}
        return len(untrained.http("/v1/recommend", request)[1]["items"])

    assert [listed_after(tags=[name]), listed_after(title="T"), listed_after(tags=[])] == [1, 1, 0]


def test_status_and_probes(untrained):
    status, reply = untrained.http("/v1/status")
    assert (status, reply["training_state"], reply["index_version"]) == (200, "stopped", "0")
    assert reply["durability"] == "appendfsync no"
    assert [untrained.http(path)[0] for path in ("/healthz", "/readyz")] == [200, 200]
    assert untrained.http("/v1/nothing")[1]["code"] == "NOT_FOUND"
    assert untrained.http("/v1/recommend")[0] == 405


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://shop.example"}, {"Origin": "null"}, {"Host": "shop.example"}]
)
def test_a_page_from_another_site_cannot_call(untrained, headers):
    assert untrained.http("/v1/recommend", {"user_id": "u"}, headers)[0] == 403
    assert untrained.http("/v1/recommend", {"user_id": "u"}, {"Origin": untrained.url})[0] == 200
