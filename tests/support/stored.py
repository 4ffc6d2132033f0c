"""Short ways to write to a store, to read it back, and to make its caller die half-way."""

import contextlib
import itertools

import numpy as np
import redis
from harness import free_port

from tiderank.client import Client
from tiderank.server.ledger import Ledger
from tiderank.server.replica import Replica
from tiderank.server.transport.access import Keys
from tiderank.server.transport.calls import calls
from tiderank.server.transport.grpc_front import GrpcFront
from tiderank.store.details import contexts_among
from tiderank.store.histories import NewEvent
from tiderank.store.streams import STREAMED
from tiderank.store.timelines import END
from tiderank.store.walks import is_up_to


class CrashError(Exception):
    pass


@contextlib.contextmanager
def before_each_round_trip(store, action):
    """The action gets the round trip's number. Its own use of the store is not counted."""
    servers, sent = store.connection._servers, itertools.count()
    send = servers.execute

    def act_and_send(commands):
        servers.execute = send
        try:
            action(next(sent))
        finally:
            servers.execute = act_and_send
        return send(commands)

    servers.execute = act_and_send
    try:
        yield
    finally:
        servers.execute = send


@contextlib.contextmanager
def crashing_after(store, round_trips):
    def die(number):
        if number >= round_trips:
            raise CrashError

    with before_each_round_trip(store, die), contextlib.suppress(CrashError):
        yield


@contextlib.contextmanager
def served(store):
    """In this process, which starts in a moment."""
    (replica := Replica(store, "cpu", "auto")).refresh()
    address = f"127.0.0.1:{free_port()}"
    with (
        Ledger(store) as ledger,
        contextlib.closing(GrpcFront(calls(store, replica, ledger), address, Keys({}), None)),
        Client(address) as client,
    ):
        yield client


def record(store, user_id, *items, event_type=0):
    return store.histories.record(NewEvent(user_id, item, event_type, item) for item in items)


def records_of(store, user_id):
    return store.histories.newest(user_id, END, 10**6)[0].records


def items_of(store, user_id):
    return records_of(store, user_id)["item"].tolist()


def scanned(store, positions):
    """The events up to these positions in the streams' form, and their contexts by row."""
    parts, contexts = [np.zeros(0, STREAMED)], {}
    for events, places, own in store.walks.scan(store.walks.start()):
        is_kept, count = is_up_to(places, positions), sum(map(len, parts))
        contexts |= {count + row: tags for row, tags in contexts_among(own, is_kept).items()}
        parts.append(events[is_kept])
    return np.concatenate(parts), contexts


def seen_by(store, user_id, *rules, now=0):
    """What a list would leave out. Unlike `items_of`, it finishes no merge."""
    return set(store.user_histories.read([user_id], [rules])[0][0].seen(list(rules), now).tolist())


def pages(store):
    place = store.walks.start()
    while place:
        page, place = store.walks.page(place, with_details=True)
        yield page


def redis_of(store):
    options = store.connection.primaries()[0].options
    return redis.Redis(options["host"], options["port"])


def traces(store, text):
    """The keys that hold this text, in their name or their content."""
    with redis_of(store) as client:
        readers = {
            b"hash": client.hgetall,
            b"set": client.smembers,
            b"string": client.get,
            b"stream": client.xrange,
            b"list": lambda key: client.lrange(key, 0, -1),
            b"zset": lambda key: client.zrange(key, 0, -1),
        }
        keys = client.keys(store.connection.key("*", "*"))
        return [key for key in keys if text in repr((key, readers[client.type(key)](key)))]
