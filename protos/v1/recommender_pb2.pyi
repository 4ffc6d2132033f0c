import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Event(_message.Message):
    __slots__ = ("user_id", "item_id", "type", "time", "event_id", "recommendation_id", "value", "context")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    EVENT_ID_FIELD_NUMBER: _ClassVar[int]
    RECOMMENDATION_ID_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    item_id: str
    type: str
    time: _timestamp_pb2.Timestamp
    event_id: str
    recommendation_id: str
    value: float
    context: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, user_id: _Optional[str] = ..., item_id: _Optional[str] = ..., type: _Optional[str] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., event_id: _Optional[str] = ..., recommendation_id: _Optional[str] = ..., value: _Optional[float] = ..., context: _Optional[_Iterable[str]] = ...) -> None: ...

class EventColumns(_message.Message):
    __slots__ = ("user_ids", "item_ids", "types", "times_us", "event_ids", "recommendation_ids", "values", "contexts")
    USER_IDS_FIELD_NUMBER: _ClassVar[int]
    ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    TYPES_FIELD_NUMBER: _ClassVar[int]
    TIMES_US_FIELD_NUMBER: _ClassVar[int]
    EVENT_IDS_FIELD_NUMBER: _ClassVar[int]
    RECOMMENDATION_IDS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    CONTEXTS_FIELD_NUMBER: _ClassVar[int]
    user_ids: _containers.RepeatedScalarFieldContainer[str]
    item_ids: _containers.RepeatedScalarFieldContainer[str]
    types: _containers.RepeatedScalarFieldContainer[str]
    times_us: _containers.RepeatedScalarFieldContainer[int]
    event_ids: _containers.RepeatedScalarFieldContainer[str]
    recommendation_ids: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.RepeatedScalarFieldContainer[float]
    contexts: _containers.RepeatedCompositeFieldContainer[Context]
    def __init__(self, user_ids: _Optional[_Iterable[str]] = ..., item_ids: _Optional[_Iterable[str]] = ..., types: _Optional[_Iterable[str]] = ..., times_us: _Optional[_Iterable[int]] = ..., event_ids: _Optional[_Iterable[str]] = ..., recommendation_ids: _Optional[_Iterable[str]] = ..., values: _Optional[_Iterable[float]] = ..., contexts: _Optional[_Iterable[_Union[Context, _Mapping]]] = ...) -> None: ...

class Context(_message.Message):
    __slots__ = ("tags",)
    TAGS_FIELD_NUMBER: _ClassVar[int]
    tags: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, tags: _Optional[_Iterable[str]] = ...) -> None: ...

class Item(_message.Message):
    __slots__ = ("item_id", "title", "tags", "hidden", "clear_tags", "numbers", "clear_numbers", "available_from", "available_until", "missing", "deleted", "events_only", "embedding", "clear_embedding", "description", "added_at")
    class NumbersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    HIDDEN_FIELD_NUMBER: _ClassVar[int]
    CLEAR_TAGS_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    CLEAR_NUMBERS_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_FROM_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_UNTIL_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    EVENTS_ONLY_FIELD_NUMBER: _ClassVar[int]
    EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    CLEAR_EMBEDDING_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    ADDED_AT_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    title: str
    tags: _containers.RepeatedScalarFieldContainer[str]
    hidden: bool
    clear_tags: bool
    numbers: _containers.ScalarMap[str, float]
    clear_numbers: _containers.RepeatedScalarFieldContainer[str]
    available_from: _timestamp_pb2.Timestamp
    available_until: _timestamp_pb2.Timestamp
    missing: bool
    deleted: bool
    events_only: bool
    embedding: _containers.RepeatedScalarFieldContainer[float]
    clear_embedding: bool
    description: str
    added_at: _timestamp_pb2.Timestamp
    def __init__(self, item_id: _Optional[str] = ..., title: _Optional[str] = ..., tags: _Optional[_Iterable[str]] = ..., hidden: _Optional[bool] = ..., clear_tags: _Optional[bool] = ..., numbers: _Optional[_Mapping[str, float]] = ..., clear_numbers: _Optional[_Iterable[str]] = ..., available_from: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., available_until: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., missing: _Optional[bool] = ..., deleted: _Optional[bool] = ..., events_only: _Optional[bool] = ..., embedding: _Optional[_Iterable[float]] = ..., clear_embedding: _Optional[bool] = ..., description: _Optional[str] = ..., added_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Rejection(_message.Message):
    __slots__ = ("index", "reason")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    index: int
    reason: str
    def __init__(self, index: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...

class RecordEventsRequest(_message.Message):
    __slots__ = ("events", "columns")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    columns: EventColumns
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., columns: _Optional[_Union[EventColumns, _Mapping]] = ...) -> None: ...

class RecordEventsResponse(_message.Message):
    __slots__ = ("accepted", "duplicates", "rejected")
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    DUPLICATES_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    accepted: int
    duplicates: int
    rejected: _containers.RepeatedCompositeFieldContainer[Rejection]
    def __init__(self, accepted: _Optional[int] = ..., duplicates: _Optional[int] = ..., rejected: _Optional[_Iterable[_Union[Rejection, _Mapping]]] = ...) -> None: ...

class ListEventsRequest(_message.Message):
    __slots__ = ("page_token", "as_columns")
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    AS_COLUMNS_FIELD_NUMBER: _ClassVar[int]
    page_token: str
    as_columns: bool
    def __init__(self, page_token: _Optional[str] = ..., as_columns: _Optional[bool] = ...) -> None: ...

class ListEventsResponse(_message.Message):
    __slots__ = ("events", "next_page_token", "columns")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    next_page_token: str
    columns: EventColumns
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., columns: _Optional[_Union[EventColumns, _Mapping]] = ...) -> None: ...

class DeleteEventsRequest(_message.Message):
    __slots__ = ("start", "end", "dry_run", "page_token", "user_id", "item_id", "type")
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    start: _timestamp_pb2.Timestamp
    end: _timestamp_pb2.Timestamp
    dry_run: bool
    page_token: str
    user_id: str
    item_id: str
    type: str
    def __init__(self, start: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., end: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., dry_run: _Optional[bool] = ..., page_token: _Optional[str] = ..., user_id: _Optional[str] = ..., item_id: _Optional[str] = ..., type: _Optional[str] = ...) -> None: ...

class DeleteEventsResponse(_message.Message):
    __slots__ = ("deleted", "next_page_token")
    DELETED_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    deleted: int
    next_page_token: str
    def __init__(self, deleted: _Optional[int] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class UpsertItemsRequest(_message.Message):
    __slots__ = ("items", "ends_feed")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    ENDS_FEED_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Item]
    ends_feed: bool
    def __init__(self, items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ..., ends_feed: _Optional[bool] = ...) -> None: ...

class UpsertItemsResponse(_message.Message):
    __slots__ = ("accepted", "rejected")
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FIELD_NUMBER: _ClassVar[int]
    accepted: int
    rejected: _containers.RepeatedCompositeFieldContainer[Rejection]
    def __init__(self, accepted: _Optional[int] = ..., rejected: _Optional[_Iterable[_Union[Rejection, _Mapping]]] = ...) -> None: ...

class GetItemRequest(_message.Message):
    __slots__ = ("item_id",)
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    def __init__(self, item_id: _Optional[str] = ...) -> None: ...

class DeleteItemRequest(_message.Message):
    __slots__ = ("item_id",)
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    def __init__(self, item_id: _Optional[str] = ...) -> None: ...

class DeleteItemResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListItemsRequest(_message.Message):
    __slots__ = ("page_token",)
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_token: str
    def __init__(self, page_token: _Optional[str] = ...) -> None: ...

class ListItemsResponse(_message.Message):
    __slots__ = ("items", "next_page_token")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Item]
    next_page_token: str
    def __init__(self, items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class FindItemsRequest(_message.Message):
    __slots__ = ("query",)
    QUERY_FIELD_NUMBER: _ClassVar[int]
    query: str
    def __init__(self, query: _Optional[str] = ...) -> None: ...

class FindItemsResponse(_message.Message):
    __slots__ = ("items", "has_more")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    HAS_MORE_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Item]
    has_more: bool
    def __init__(self, items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ..., has_more: _Optional[bool] = ...) -> None: ...

class GetHistoryRequest(_message.Message):
    __slots__ = ("user_id", "page_size", "page_token")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    page_size: int
    page_token: str
    def __init__(self, user_id: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class GetHistoryResponse(_message.Message):
    __slots__ = ("events", "next_page_token", "total")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    next_page_token: str
    total: int
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., total: _Optional[int] = ...) -> None: ...

class MergeUserRequest(_message.Message):
    __slots__ = ("visitor_id", "user_id")
    VISITOR_ID_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    visitor_id: str
    user_id: str
    def __init__(self, visitor_id: _Optional[str] = ..., user_id: _Optional[str] = ...) -> None: ...

class MergeUserResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class DeleteUserRequest(_message.Message):
    __slots__ = ("user_id",)
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    def __init__(self, user_id: _Optional[str] = ...) -> None: ...

class DeleteUserResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListAliasesRequest(_message.Message):
    __slots__ = ("page_token",)
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_token: str
    def __init__(self, page_token: _Optional[str] = ...) -> None: ...

class ListAliasesResponse(_message.Message):
    __slots__ = ("aliases", "next_page_token")
    ALIASES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    aliases: _containers.RepeatedCompositeFieldContainer[MergeUserRequest]
    next_page_token: str
    def __init__(self, aliases: _Optional[_Iterable[_Union[MergeUserRequest, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class RestoreRequest(_message.Message):
    __slots__ = ("items", "events", "aliases", "scenarios", "reports", "participants", "columns")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    ALIASES_FIELD_NUMBER: _ClassVar[int]
    SCENARIOS_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    PARTICIPANTS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Item]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    aliases: _containers.RepeatedCompositeFieldContainer[MergeUserRequest]
    scenarios: _containers.RepeatedCompositeFieldContainer[Scenario]
    reports: _containers.RepeatedCompositeFieldContainer[Report]
    participants: _containers.RepeatedCompositeFieldContainer[Participant]
    columns: EventColumns
    def __init__(self, items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., aliases: _Optional[_Iterable[_Union[MergeUserRequest, _Mapping]]] = ..., scenarios: _Optional[_Iterable[_Union[Scenario, _Mapping]]] = ..., reports: _Optional[_Iterable[_Union[Report, _Mapping]]] = ..., participants: _Optional[_Iterable[_Union[Participant, _Mapping]]] = ..., columns: _Optional[_Union[EventColumns, _Mapping]] = ...) -> None: ...

class RestoreResponse(_message.Message):
    __slots__ = ("events",)
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    events: int
    def __init__(self, events: _Optional[int] = ...) -> None: ...

class Range(_message.Message):
    __slots__ = ("name", "min", "max")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MIN_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    name: str
    min: float
    max: float
    def __init__(self, name: _Optional[str] = ..., min: _Optional[float] = ..., max: _Optional[float] = ...) -> None: ...

class Filter(_message.Message):
    __slots__ = ("all_tags", "any_tags", "no_tags", "only_item_ids", "exclude_item_ids", "ranges", "added_within")
    ALL_TAGS_FIELD_NUMBER: _ClassVar[int]
    ANY_TAGS_FIELD_NUMBER: _ClassVar[int]
    NO_TAGS_FIELD_NUMBER: _ClassVar[int]
    ONLY_ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    RANGES_FIELD_NUMBER: _ClassVar[int]
    ADDED_WITHIN_FIELD_NUMBER: _ClassVar[int]
    all_tags: _containers.RepeatedScalarFieldContainer[str]
    any_tags: _containers.RepeatedScalarFieldContainer[str]
    no_tags: _containers.RepeatedScalarFieldContainer[str]
    only_item_ids: _containers.RepeatedScalarFieldContainer[str]
    exclude_item_ids: _containers.RepeatedScalarFieldContainer[str]
    ranges: _containers.RepeatedCompositeFieldContainer[Range]
    added_within: _duration_pb2.Duration
    def __init__(self, all_tags: _Optional[_Iterable[str]] = ..., any_tags: _Optional[_Iterable[str]] = ..., no_tags: _Optional[_Iterable[str]] = ..., only_item_ids: _Optional[_Iterable[str]] = ..., exclude_item_ids: _Optional[_Iterable[str]] = ..., ranges: _Optional[_Iterable[_Union[Range, _Mapping]]] = ..., added_within: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Seen(_message.Message):
    __slots__ = ("type", "within")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    WITHIN_FIELD_NUMBER: _ClassVar[int]
    type: str
    within: _duration_pb2.Duration
    def __init__(self, type: _Optional[str] = ..., within: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ...) -> None: ...

class Boost(_message.Message):
    __slots__ = ("tag", "item_id", "amount")
    TAG_FIELD_NUMBER: _ClassVar[int]
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    AMOUNT_FIELD_NUMBER: _ClassVar[int]
    tag: str
    item_id: str
    amount: float
    def __init__(self, tag: _Optional[str] = ..., item_id: _Optional[str] = ..., amount: _Optional[float] = ...) -> None: ...

class Diversity(_message.Message):
    __slots__ = ("max_per_tag", "tag_prefix")
    MAX_PER_TAG_FIELD_NUMBER: _ClassVar[int]
    TAG_PREFIX_FIELD_NUMBER: _ClassVar[int]
    max_per_tag: int
    tag_prefix: str
    def __init__(self, max_per_tag: _Optional[int] = ..., tag_prefix: _Optional[str] = ...) -> None: ...

class RecommendRequest(_message.Message):
    __slots__ = ("user_id", "recent_item_ids", "k", "filter", "include_seen", "seen", "boosts", "diversity", "explore_share", "page_token", "include_attributes", "allow_degraded", "context", "only_seen", "scenario")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    RECENT_ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_SEEN_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    BOOSTS_FIELD_NUMBER: _ClassVar[int]
    DIVERSITY_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_SHARE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    ALLOW_DEGRADED_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    ONLY_SEEN_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    recent_item_ids: _containers.RepeatedScalarFieldContainer[str]
    k: int
    filter: Filter
    include_seen: bool
    seen: _containers.RepeatedCompositeFieldContainer[Seen]
    boosts: _containers.RepeatedCompositeFieldContainer[Boost]
    diversity: Diversity
    explore_share: float
    page_token: str
    include_attributes: bool
    allow_degraded: bool
    context: _containers.RepeatedScalarFieldContainer[str]
    only_seen: _containers.RepeatedCompositeFieldContainer[Seen]
    scenario: str
    def __init__(self, user_id: _Optional[str] = ..., recent_item_ids: _Optional[_Iterable[str]] = ..., k: _Optional[int] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., include_seen: _Optional[bool] = ..., seen: _Optional[_Iterable[_Union[Seen, _Mapping]]] = ..., boosts: _Optional[_Iterable[_Union[Boost, _Mapping]]] = ..., diversity: _Optional[_Union[Diversity, _Mapping]] = ..., explore_share: _Optional[float] = ..., page_token: _Optional[str] = ..., include_attributes: _Optional[bool] = ..., allow_degraded: _Optional[bool] = ..., context: _Optional[_Iterable[str]] = ..., only_seen: _Optional[_Iterable[_Union[Seen, _Mapping]]] = ..., scenario: _Optional[str] = ...) -> None: ...

class SimilarItemsRequest(_message.Message):
    __slots__ = ("item_id", "item_ids", "user_id", "k", "filter", "include_seen", "seen", "boosts", "diversity", "explore_share", "page_token", "include_attributes", "allow_degraded", "context", "scenario")
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_SEEN_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    BOOSTS_FIELD_NUMBER: _ClassVar[int]
    DIVERSITY_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_SHARE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    ALLOW_DEGRADED_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    item_ids: _containers.RepeatedScalarFieldContainer[str]
    user_id: str
    k: int
    filter: Filter
    include_seen: bool
    seen: _containers.RepeatedCompositeFieldContainer[Seen]
    boosts: _containers.RepeatedCompositeFieldContainer[Boost]
    diversity: Diversity
    explore_share: float
    page_token: str
    include_attributes: bool
    allow_degraded: bool
    context: _containers.RepeatedScalarFieldContainer[str]
    scenario: str
    def __init__(self, item_id: _Optional[str] = ..., item_ids: _Optional[_Iterable[str]] = ..., user_id: _Optional[str] = ..., k: _Optional[int] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., include_seen: _Optional[bool] = ..., seen: _Optional[_Iterable[_Union[Seen, _Mapping]]] = ..., boosts: _Optional[_Iterable[_Union[Boost, _Mapping]]] = ..., diversity: _Optional[_Union[Diversity, _Mapping]] = ..., explore_share: _Optional[float] = ..., page_token: _Optional[str] = ..., include_attributes: _Optional[bool] = ..., allow_degraded: _Optional[bool] = ..., context: _Optional[_Iterable[str]] = ..., scenario: _Optional[str] = ...) -> None: ...

class BoughtTogetherRequest(_message.Message):
    __slots__ = ("item_id", "item_ids", "user_id", "k", "filter", "include_seen", "seen", "boosts", "diversity", "explore_share", "page_token", "include_attributes", "allow_degraded", "context", "scenario")
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_SEEN_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    BOOSTS_FIELD_NUMBER: _ClassVar[int]
    DIVERSITY_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_SHARE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    ALLOW_DEGRADED_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    item_ids: _containers.RepeatedScalarFieldContainer[str]
    user_id: str
    k: int
    filter: Filter
    include_seen: bool
    seen: _containers.RepeatedCompositeFieldContainer[Seen]
    boosts: _containers.RepeatedCompositeFieldContainer[Boost]
    diversity: Diversity
    explore_share: float
    page_token: str
    include_attributes: bool
    allow_degraded: bool
    context: _containers.RepeatedScalarFieldContainer[str]
    scenario: str
    def __init__(self, item_id: _Optional[str] = ..., item_ids: _Optional[_Iterable[str]] = ..., user_id: _Optional[str] = ..., k: _Optional[int] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., include_seen: _Optional[bool] = ..., seen: _Optional[_Iterable[_Union[Seen, _Mapping]]] = ..., boosts: _Optional[_Iterable[_Union[Boost, _Mapping]]] = ..., diversity: _Optional[_Union[Diversity, _Mapping]] = ..., explore_share: _Optional[float] = ..., page_token: _Optional[str] = ..., include_attributes: _Optional[bool] = ..., allow_degraded: _Optional[bool] = ..., context: _Optional[_Iterable[str]] = ..., scenario: _Optional[str] = ...) -> None: ...

class TrendingRequest(_message.Message):
    __slots__ = ("user_id", "half_life", "k", "filter", "include_seen", "seen", "boosts", "diversity", "explore_share", "page_token", "include_attributes", "allow_degraded", "context", "scenario")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    HALF_LIFE_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_SEEN_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    BOOSTS_FIELD_NUMBER: _ClassVar[int]
    DIVERSITY_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_SHARE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    ALLOW_DEGRADED_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    half_life: _duration_pb2.Duration
    k: int
    filter: Filter
    include_seen: bool
    seen: _containers.RepeatedCompositeFieldContainer[Seen]
    boosts: _containers.RepeatedCompositeFieldContainer[Boost]
    diversity: Diversity
    explore_share: float
    page_token: str
    include_attributes: bool
    allow_degraded: bool
    context: _containers.RepeatedScalarFieldContainer[str]
    scenario: str
    def __init__(self, user_id: _Optional[str] = ..., half_life: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., k: _Optional[int] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., include_seen: _Optional[bool] = ..., seen: _Optional[_Iterable[_Union[Seen, _Mapping]]] = ..., boosts: _Optional[_Iterable[_Union[Boost, _Mapping]]] = ..., diversity: _Optional[_Union[Diversity, _Mapping]] = ..., explore_share: _Optional[float] = ..., page_token: _Optional[str] = ..., include_attributes: _Optional[bool] = ..., allow_degraded: _Optional[bool] = ..., context: _Optional[_Iterable[str]] = ..., scenario: _Optional[str] = ...) -> None: ...

class RankItemsRequest(_message.Message):
    __slots__ = ("user_id", "recent_item_ids", "item_ids", "filter", "boosts", "diversity", "include_attributes", "context", "scenario")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    RECENT_ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    BOOSTS_FIELD_NUMBER: _ClassVar[int]
    DIVERSITY_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    recent_item_ids: _containers.RepeatedScalarFieldContainer[str]
    item_ids: _containers.RepeatedScalarFieldContainer[str]
    filter: Filter
    boosts: _containers.RepeatedCompositeFieldContainer[Boost]
    diversity: Diversity
    include_attributes: bool
    context: _containers.RepeatedScalarFieldContainer[str]
    scenario: str
    def __init__(self, user_id: _Optional[str] = ..., recent_item_ids: _Optional[_Iterable[str]] = ..., item_ids: _Optional[_Iterable[str]] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., boosts: _Optional[_Iterable[_Union[Boost, _Mapping]]] = ..., diversity: _Optional[_Union[Diversity, _Mapping]] = ..., include_attributes: _Optional[bool] = ..., context: _Optional[_Iterable[str]] = ..., scenario: _Optional[str] = ...) -> None: ...

class ScoredItem(_message.Message):
    __slots__ = ("item_id", "score", "title", "reason", "tags", "numbers")
    class NumbersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    score: float
    title: str
    reason: str
    tags: _containers.RepeatedScalarFieldContainer[str]
    numbers: _containers.ScalarMap[str, float]
    def __init__(self, item_id: _Optional[str] = ..., score: _Optional[float] = ..., title: _Optional[str] = ..., reason: _Optional[str] = ..., tags: _Optional[_Iterable[str]] = ..., numbers: _Optional[_Mapping[str, float]] = ...) -> None: ...

class RecommendResponse(_message.Message):
    __slots__ = ("items", "model_version", "recommendation_id", "next_page_token", "degraded", "variant", "use_old_row")
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    RECOMMENDATION_ID_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    VARIANT_FIELD_NUMBER: _ClassVar[int]
    USE_OLD_ROW_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[ScoredItem]
    model_version: int
    recommendation_id: str
    next_page_token: str
    degraded: bool
    variant: str
    use_old_row: bool
    def __init__(self, items: _Optional[_Iterable[_Union[ScoredItem, _Mapping]]] = ..., model_version: _Optional[int] = ..., recommendation_id: _Optional[str] = ..., next_page_token: _Optional[str] = ..., degraded: _Optional[bool] = ..., variant: _Optional[str] = ..., use_old_row: _Optional[bool] = ...) -> None: ...

class BatchRecommendRequest(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[RecommendRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[RecommendRequest, _Mapping]]] = ...) -> None: ...

class BatchRecommendResponse(_message.Message):
    __slots__ = ("lists",)
    LISTS_FIELD_NUMBER: _ClassVar[int]
    lists: _containers.RepeatedCompositeFieldContainer[RecommendResponse]
    def __init__(self, lists: _Optional[_Iterable[_Union[RecommendResponse, _Mapping]]] = ...) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ("user_id", "recent_item_ids", "item_id", "filter", "include_seen", "seen", "boosts", "context", "only_seen", "scenario")
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    RECENT_ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_SEEN_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    BOOSTS_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    ONLY_SEEN_FIELD_NUMBER: _ClassVar[int]
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    user_id: str
    recent_item_ids: _containers.RepeatedScalarFieldContainer[str]
    item_id: str
    filter: Filter
    include_seen: bool
    seen: _containers.RepeatedCompositeFieldContainer[Seen]
    boosts: _containers.RepeatedCompositeFieldContainer[Boost]
    context: _containers.RepeatedScalarFieldContainer[str]
    only_seen: _containers.RepeatedCompositeFieldContainer[Seen]
    scenario: str
    def __init__(self, user_id: _Optional[str] = ..., recent_item_ids: _Optional[_Iterable[str]] = ..., item_id: _Optional[str] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., include_seen: _Optional[bool] = ..., seen: _Optional[_Iterable[_Union[Seen, _Mapping]]] = ..., boosts: _Optional[_Iterable[_Union[Boost, _Mapping]]] = ..., context: _Optional[_Iterable[str]] = ..., only_seen: _Optional[_Iterable[_Union[Seen, _Mapping]]] = ..., scenario: _Optional[str] = ...) -> None: ...

class Influence(_message.Message):
    __slots__ = ("item_id", "title", "weight")
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    item_id: str
    title: str
    weight: float
    def __init__(self, item_id: _Optional[str] = ..., title: _Optional[str] = ..., weight: _Optional[float] = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ("removed_by", "rank", "eligible", "score", "taste", "trend", "boost", "reason", "influences", "model_version", "because", "variant")
    REMOVED_BY_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    ELIGIBLE_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    TASTE_FIELD_NUMBER: _ClassVar[int]
    TREND_FIELD_NUMBER: _ClassVar[int]
    BOOST_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    INFLUENCES_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    BECAUSE_FIELD_NUMBER: _ClassVar[int]
    VARIANT_FIELD_NUMBER: _ClassVar[int]
    removed_by: str
    rank: int
    eligible: int
    score: float
    taste: float
    trend: float
    boost: float
    reason: str
    influences: _containers.RepeatedCompositeFieldContainer[Influence]
    model_version: int
    because: _containers.RepeatedScalarFieldContainer[str]
    variant: str
    def __init__(self, removed_by: _Optional[str] = ..., rank: _Optional[int] = ..., eligible: _Optional[int] = ..., score: _Optional[float] = ..., taste: _Optional[float] = ..., trend: _Optional[float] = ..., boost: _Optional[float] = ..., reason: _Optional[str] = ..., influences: _Optional[_Iterable[_Union[Influence, _Mapping]]] = ..., model_version: _Optional[int] = ..., because: _Optional[_Iterable[str]] = ..., variant: _Optional[str] = ...) -> None: ...

class ListRules(_message.Message):
    __slots__ = ("half_life", "k", "filter", "include_seen", "seen", "boosts", "diversity", "explore_share", "include_attributes", "allow_degraded", "context", "only_seen")
    HALF_LIFE_FIELD_NUMBER: _ClassVar[int]
    K_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_SEEN_FIELD_NUMBER: _ClassVar[int]
    SEEN_FIELD_NUMBER: _ClassVar[int]
    BOOSTS_FIELD_NUMBER: _ClassVar[int]
    DIVERSITY_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_SHARE_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    ALLOW_DEGRADED_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    ONLY_SEEN_FIELD_NUMBER: _ClassVar[int]
    half_life: _duration_pb2.Duration
    k: int
    filter: Filter
    include_seen: bool
    seen: _containers.RepeatedCompositeFieldContainer[Seen]
    boosts: _containers.RepeatedCompositeFieldContainer[Boost]
    diversity: Diversity
    explore_share: float
    include_attributes: bool
    allow_degraded: bool
    context: _containers.RepeatedScalarFieldContainer[str]
    only_seen: _containers.RepeatedCompositeFieldContainer[Seen]
    def __init__(self, half_life: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., k: _Optional[int] = ..., filter: _Optional[_Union[Filter, _Mapping]] = ..., include_seen: _Optional[bool] = ..., seen: _Optional[_Iterable[_Union[Seen, _Mapping]]] = ..., boosts: _Optional[_Iterable[_Union[Boost, _Mapping]]] = ..., diversity: _Optional[_Union[Diversity, _Mapping]] = ..., explore_share: _Optional[float] = ..., include_attributes: _Optional[bool] = ..., allow_degraded: _Optional[bool] = ..., context: _Optional[_Iterable[str]] = ..., only_seen: _Optional[_Iterable[_Union[Seen, _Mapping]]] = ...) -> None: ...

class Variant(_message.Message):
    __slots__ = ("name", "share", "rules", "list")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    LIST_FIELD_NUMBER: _ClassVar[int]
    name: str
    share: float
    rules: ListRules
    list: str
    def __init__(self, name: _Optional[str] = ..., share: _Optional[float] = ..., rules: _Optional[_Union[ListRules, _Mapping]] = ..., list: _Optional[str] = ...) -> None: ...

class Experiment(_message.Message):
    __slots__ = ("number", "started_at", "ended_at", "variants")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    ENDED_AT_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    number: int
    started_at: _timestamp_pb2.Timestamp
    ended_at: _timestamp_pb2.Timestamp
    variants: _containers.RepeatedCompositeFieldContainer[Variant]
    def __init__(self, number: _Optional[int] = ..., started_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., ended_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., variants: _Optional[_Iterable[_Union[Variant, _Mapping]]] = ...) -> None: ...

class Scenario(_message.Message):
    __slots__ = ("name", "rules", "variants", "experiments")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    EXPERIMENTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    rules: ListRules
    variants: _containers.RepeatedCompositeFieldContainer[Variant]
    experiments: _containers.RepeatedCompositeFieldContainer[Experiment]
    def __init__(self, name: _Optional[str] = ..., rules: _Optional[_Union[ListRules, _Mapping]] = ..., variants: _Optional[_Iterable[_Union[Variant, _Mapping]]] = ..., experiments: _Optional[_Iterable[_Union[Experiment, _Mapping]]] = ...) -> None: ...

class PutScenarioRequest(_message.Message):
    __slots__ = ("name", "rules", "variants", "dry_run")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    name: str
    rules: ListRules
    variants: _containers.RepeatedCompositeFieldContainer[Variant]
    dry_run: bool
    def __init__(self, name: _Optional[str] = ..., rules: _Optional[_Union[ListRules, _Mapping]] = ..., variants: _Optional[_Iterable[_Union[Variant, _Mapping]]] = ..., dry_run: _Optional[bool] = ...) -> None: ...

class PutScenarioResponse(_message.Message):
    __slots__ = ("changed", "ended", "started", "warnings")
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    STARTED_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    changed: bool
    ended: int
    started: int
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, changed: _Optional[bool] = ..., ended: _Optional[int] = ..., started: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class ListScenariosRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListScenariosResponse(_message.Message):
    __slots__ = ("scenarios",)
    SCENARIOS_FIELD_NUMBER: _ClassVar[int]
    scenarios: _containers.RepeatedCompositeFieldContainer[Scenario]
    def __init__(self, scenarios: _Optional[_Iterable[_Union[Scenario, _Mapping]]] = ...) -> None: ...

class DeleteScenarioRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class DeleteScenarioResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PreviewScenarioRequest(_message.Message):
    __slots__ = ("rules", "variants", "call", "user_id", "item_ids")
    RULES_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    ITEM_IDS_FIELD_NUMBER: _ClassVar[int]
    rules: ListRules
    variants: _containers.RepeatedCompositeFieldContainer[Variant]
    call: str
    user_id: str
    item_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, rules: _Optional[_Union[ListRules, _Mapping]] = ..., variants: _Optional[_Iterable[_Union[Variant, _Mapping]]] = ..., call: _Optional[str] = ..., user_id: _Optional[str] = ..., item_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class PreviewScenarioResponse(_message.Message):
    __slots__ = ("lists",)
    LISTS_FIELD_NUMBER: _ClassVar[int]
    lists: _containers.RepeatedCompositeFieldContainer[RecommendResponse]
    def __init__(self, lists: _Optional[_Iterable[_Union[RecommendResponse, _Mapping]]] = ...) -> None: ...

class GetReportRequest(_message.Message):
    __slots__ = ("name", "experiment")
    NAME_FIELD_NUMBER: _ClassVar[int]
    EXPERIMENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    experiment: int
    def __init__(self, name: _Optional[str] = ..., experiment: _Optional[int] = ...) -> None: ...

class Totals(_message.Message):
    __slots__ = ("lists", "clicks", "purchases", "refunds", "revenue")
    LISTS_FIELD_NUMBER: _ClassVar[int]
    CLICKS_FIELD_NUMBER: _ClassVar[int]
    PURCHASES_FIELD_NUMBER: _ClassVar[int]
    REFUNDS_FIELD_NUMBER: _ClassVar[int]
    REVENUE_FIELD_NUMBER: _ClassVar[int]
    lists: int
    clicks: int
    purchases: int
    refunds: int
    revenue: float
    def __init__(self, lists: _Optional[int] = ..., clicks: _Optional[int] = ..., purchases: _Optional[int] = ..., refunds: _Optional[int] = ..., revenue: _Optional[float] = ...) -> None: ...

class Comparison(_message.Message):
    __slots__ = ("uplift", "low", "high")
    UPLIFT_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    uplift: float
    low: float
    high: float
    def __init__(self, uplift: _Optional[float] = ..., low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class Look(_message.Message):
    __slots__ = ("time", "users", "comparison")
    TIME_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    COMPARISON_FIELD_NUMBER: _ClassVar[int]
    time: _timestamp_pb2.Timestamp
    users: int
    comparison: Comparison
    def __init__(self, time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., users: _Optional[int] = ..., comparison: _Optional[_Union[Comparison, _Mapping]] = ...) -> None: ...

class VariantReport(_message.Message):
    __slots__ = ("name", "users", "lists", "clicks", "purchases", "refunds", "revenue", "uplift", "uplift_low", "uplift_high", "purchases_uplift", "clicks_uplift", "share", "summary", "looks")
    NAME_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    LISTS_FIELD_NUMBER: _ClassVar[int]
    CLICKS_FIELD_NUMBER: _ClassVar[int]
    PURCHASES_FIELD_NUMBER: _ClassVar[int]
    REFUNDS_FIELD_NUMBER: _ClassVar[int]
    REVENUE_FIELD_NUMBER: _ClassVar[int]
    UPLIFT_FIELD_NUMBER: _ClassVar[int]
    UPLIFT_LOW_FIELD_NUMBER: _ClassVar[int]
    UPLIFT_HIGH_FIELD_NUMBER: _ClassVar[int]
    PURCHASES_UPLIFT_FIELD_NUMBER: _ClassVar[int]
    CLICKS_UPLIFT_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    LOOKS_FIELD_NUMBER: _ClassVar[int]
    name: str
    users: int
    lists: int
    clicks: int
    purchases: int
    refunds: int
    revenue: float
    uplift: float
    uplift_low: float
    uplift_high: float
    purchases_uplift: Comparison
    clicks_uplift: Comparison
    share: float
    summary: str
    looks: _containers.RepeatedCompositeFieldContainer[Look]
    def __init__(self, name: _Optional[str] = ..., users: _Optional[int] = ..., lists: _Optional[int] = ..., clicks: _Optional[int] = ..., purchases: _Optional[int] = ..., refunds: _Optional[int] = ..., revenue: _Optional[float] = ..., uplift: _Optional[float] = ..., uplift_low: _Optional[float] = ..., uplift_high: _Optional[float] = ..., purchases_uplift: _Optional[_Union[Comparison, _Mapping]] = ..., clicks_uplift: _Optional[_Union[Comparison, _Mapping]] = ..., share: _Optional[float] = ..., summary: _Optional[str] = ..., looks: _Optional[_Iterable[_Union[Look, _Mapping]]] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("name", "summary", "warnings", "variants", "experiment", "measure", "totals", "final")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    VARIANTS_FIELD_NUMBER: _ClassVar[int]
    EXPERIMENT_FIELD_NUMBER: _ClassVar[int]
    MEASURE_FIELD_NUMBER: _ClassVar[int]
    TOTALS_FIELD_NUMBER: _ClassVar[int]
    FINAL_FIELD_NUMBER: _ClassVar[int]
    name: str
    summary: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    variants: _containers.RepeatedCompositeFieldContainer[VariantReport]
    experiment: Experiment
    measure: str
    totals: Totals
    final: bool
    def __init__(self, name: _Optional[str] = ..., summary: _Optional[str] = ..., warnings: _Optional[_Iterable[str]] = ..., variants: _Optional[_Iterable[_Union[VariantReport, _Mapping]]] = ..., experiment: _Optional[_Union[Experiment, _Mapping]] = ..., measure: _Optional[str] = ..., totals: _Optional[_Union[Totals, _Mapping]] = ..., final: _Optional[bool] = ...) -> None: ...

class Participant(_message.Message):
    __slots__ = ("scenario", "experiment", "user_id", "variant", "first_list_at", "lists")
    SCENARIO_FIELD_NUMBER: _ClassVar[int]
    EXPERIMENT_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    VARIANT_FIELD_NUMBER: _ClassVar[int]
    FIRST_LIST_AT_FIELD_NUMBER: _ClassVar[int]
    LISTS_FIELD_NUMBER: _ClassVar[int]
    scenario: str
    experiment: int
    user_id: str
    variant: str
    first_list_at: _timestamp_pb2.Timestamp
    lists: int
    def __init__(self, scenario: _Optional[str] = ..., experiment: _Optional[int] = ..., user_id: _Optional[str] = ..., variant: _Optional[str] = ..., first_list_at: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., lists: _Optional[int] = ...) -> None: ...

class ListParticipantsRequest(_message.Message):
    __slots__ = ("name", "experiment", "page_token")
    NAME_FIELD_NUMBER: _ClassVar[int]
    EXPERIMENT_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    name: str
    experiment: int
    page_token: str
    def __init__(self, name: _Optional[str] = ..., experiment: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListParticipantsResponse(_message.Message):
    __slots__ = ("participants", "next_page_token")
    PARTICIPANTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    participants: _containers.RepeatedCompositeFieldContainer[Participant]
    next_page_token: str
    def __init__(self, participants: _Optional[_Iterable[_Union[Participant, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class GetStatusRequest(_message.Message):
    __slots__ = ("mark",)
    MARK_FIELD_NUMBER: _ClassVar[int]
    mark: str
    def __init__(self, mark: _Optional[str] = ...) -> None: ...

class EventType(_message.Message):
    __slots__ = ("count", "weight", "treatment")
    COUNT_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    TREATMENT_FIELD_NUMBER: _ClassVar[int]
    count: int
    weight: float
    treatment: str
    def __init__(self, count: _Optional[int] = ..., weight: _Optional[float] = ..., treatment: _Optional[str] = ...) -> None: ...

class GetStatusResponse(_message.Message):
    __slots__ = ("events", "users", "items", "pending_events", "training_state", "model_version", "index_version", "pending_items", "event_types", "durability", "training_error", "mark", "live_ndcg", "trending_ndcg", "live_scored", "training_device", "gpu_problems", "last_refusal", "has_feed", "fit_stage", "fit_progress", "fit_seconds_left")
    class EventTypesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: EventType
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[EventType, _Mapping]] = ...) -> None: ...
    class GpuProblemsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    PENDING_EVENTS_FIELD_NUMBER: _ClassVar[int]
    TRAINING_STATE_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    INDEX_VERSION_FIELD_NUMBER: _ClassVar[int]
    PENDING_ITEMS_FIELD_NUMBER: _ClassVar[int]
    EVENT_TYPES_FIELD_NUMBER: _ClassVar[int]
    DURABILITY_FIELD_NUMBER: _ClassVar[int]
    TRAINING_ERROR_FIELD_NUMBER: _ClassVar[int]
    MARK_FIELD_NUMBER: _ClassVar[int]
    LIVE_NDCG_FIELD_NUMBER: _ClassVar[int]
    TRENDING_NDCG_FIELD_NUMBER: _ClassVar[int]
    LIVE_SCORED_FIELD_NUMBER: _ClassVar[int]
    TRAINING_DEVICE_FIELD_NUMBER: _ClassVar[int]
    GPU_PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    LAST_REFUSAL_FIELD_NUMBER: _ClassVar[int]
    HAS_FEED_FIELD_NUMBER: _ClassVar[int]
    FIT_STAGE_FIELD_NUMBER: _ClassVar[int]
    FIT_PROGRESS_FIELD_NUMBER: _ClassVar[int]
    FIT_SECONDS_LEFT_FIELD_NUMBER: _ClassVar[int]
    events: int
    users: int
    items: int
    pending_events: int
    training_state: str
    model_version: int
    index_version: int
    pending_items: int
    event_types: _containers.MessageMap[str, EventType]
    durability: str
    training_error: str
    mark: str
    live_ndcg: float
    trending_ndcg: float
    live_scored: int
    training_device: str
    gpu_problems: _containers.ScalarMap[str, str]
    last_refusal: str
    has_feed: bool
    fit_stage: str
    fit_progress: float
    fit_seconds_left: float
    def __init__(self, events: _Optional[int] = ..., users: _Optional[int] = ..., items: _Optional[int] = ..., pending_events: _Optional[int] = ..., training_state: _Optional[str] = ..., model_version: _Optional[int] = ..., index_version: _Optional[int] = ..., pending_items: _Optional[int] = ..., event_types: _Optional[_Mapping[str, EventType]] = ..., durability: _Optional[str] = ..., training_error: _Optional[str] = ..., mark: _Optional[str] = ..., live_ndcg: _Optional[float] = ..., trending_ndcg: _Optional[float] = ..., live_scored: _Optional[int] = ..., training_device: _Optional[str] = ..., gpu_problems: _Optional[_Mapping[str, str]] = ..., last_refusal: _Optional[str] = ..., has_feed: _Optional[bool] = ..., fit_stage: _Optional[str] = ..., fit_progress: _Optional[float] = ..., fit_seconds_left: _Optional[float] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("version", "time", "events")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    version: int
    time: _timestamp_pb2.Timestamp
    events: int
    def __init__(self, version: _Optional[int] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., events: _Optional[int] = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ("models", "current", "held")
    MODELS_FIELD_NUMBER: _ClassVar[int]
    CURRENT_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[Model]
    current: int
    held: int
    def __init__(self, models: _Optional[_Iterable[_Union[Model, _Mapping]]] = ..., current: _Optional[int] = ..., held: _Optional[int] = ...) -> None: ...

class RollBackModelRequest(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: int
    def __init__(self, version: _Optional[int] = ...) -> None: ...

class RollBackModelResponse(_message.Message):
    __slots__ = ("version",)
    VERSION_FIELD_NUMBER: _ClassVar[int]
    version: int
    def __init__(self, version: _Optional[int] = ...) -> None: ...

class ResumeTrainingRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ResumeTrainingResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RefitModelRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RefitModelResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
