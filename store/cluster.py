"""Sends each command to its primary in a Redis Cluster, through failovers and resharding.

redis-py's cluster client would only wait, and our scripts are refused as long as a slot migrates.
"""

import contextlib
import json
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import redis
from redis.crc import key_slot
from redis.exceptions import AskError, ClusterDownError, MovedError, TryAgainError

from .nodes import Command, Node, checked

_PAUSE_SECONDS = 0.02
_MIGRATE_MILLISECONDS = 60_000
_KEYS_FROM_ARGUMENTS = "\nlocal KEYS = cjson.decode(table.remove(ARGV))\n"


class Cluster:
    def __init__(self, seeds: Sequence[Node]) -> None:
        self._template = seeds[0]
        self._nodes = {f"{n.options['host']}:{n.options.get('port', 6379)}": n for n in seeds}
        self._ranges: list[tuple[int, int, Node]] = []
        self._failed: Node | None = None

    def execute(self, commands: Sequence[Command]) -> list[Any]:
        commands, replies = list(map(_guarded, commands)), [None] * len(commands)
        places: defaultdict[Node, list[int]] = defaultdict(list)
        for place, command in enumerate(commands):
            places[self._owner(_slot(command))].append(place)
        for node, own in places.items():
            for place, reply in zip(own, self._send(node, [commands[p] for p in own]), strict=True):
                replies[place] = self._followed(node, commands[place], reply)
        return checked(replies)

    def primaries(self) -> list[Node]:
        return list({node: None for *_, node in self._slot_ranges()})

    def _send(self, node: Node, commands: Sequence[Command]) -> list[Any]:
        try:
            return node.send(commands)
        except (redis.ConnectionError, redis.TimeoutError):
            self._ranges, self._failed = [], node
            raise

    def _followed(self, node: Node, command: Command, reply: Any) -> Any:
        """Follows MOVED, ASK and TRYAGAIN, and returns the final reply."""
        give_up = time.monotonic() + node.options["socket_timeout"]
        while isinstance(reply, AskError | TryAgainError) and time.monotonic() < give_up:
            if isinstance(reply, MovedError):
                self._ranges, node = [], self._node(reply.host, reply.port)
            elif isinstance(reply, AskError) and len(_keys(command)) == 1:
                reply = self._send(self._node(reply.host, reply.port), [("ASKING",), command])[1]
                continue
            elif target := self._move_ahead(node, command):
                reply = self._send(target, [("ASKING",), _with_one_key(command)])[1]
                continue
            else:
                time.sleep(_PAUSE_SECONDS)
            (reply,) = self._send(node, [command])
        if isinstance(reply, ClusterDownError | redis.ReadOnlyError):
            self._ranges, self._failed = [], node
        return reply

    def _move_ahead(self, source: Node, script: Command) -> Node | None:
        """Moves a script's keys to the node that their slot is going to, and returns that node."""
        with contextlib.suppress(redis.ResponseError):  # It may be forbidden, or just over.
            layout = source.call("CLUSTER", "NODES").decode()
            going = re.search(rf"\[{_slot(script)}->-(\w+)\]", layout)
            if address := going and re.search(rf"^{going[1]} (\S+):(\d+)@", layout, re.MULTILINE):
                host, port = address[1], int(address[2])
                user, password = source.options.get("username"), source.options.get("password")
                login = ("AUTH2", user or "default", password) if password else ()
                source.call(
                    "MIGRATE", host, port, "", 0, _MIGRATE_MILLISECONDS, *login,
                    "KEYS", *dict.fromkeys(_keys(script)),
                )  # fmt: skip
                return self._node(host, port)
        return None

    def _owner(self, slot: int) -> Node:
        for first, last, node in self._slot_ranges():
            if first <= slot <= last:
                return node
        self._ranges = []
        raise redis.ConnectionError(f"no node of the cluster serves slot {slot}")

    def _slot_ranges(self) -> list[tuple[int, int, Node]]:
        self._ranges = ranges = self._ranges or self._discover()
        return ranges

    def _discover(self) -> list[tuple[int, int, Node]]:
        """Asks each known node until one answers. The one that failed most recently comes last."""
        failure = redis.RedisError()
        for asked in sorted(self._nodes.values(), key=lambda node: node is self._failed):
            try:
                layout = asked.call("CLUSTER", "SLOTS")
            except (redis.ConnectionError, redis.TimeoutError) as error:
                failure = error
                continue
            ranges = []
            for first, last, *servers in layout:
                hosts = (host.decode() if host else asked.options["host"] for host, *_ in servers)
                primary, *_ = map(self._node, hosts, (port for _, port, *_ in servers))
                ranges.append((first, last, primary))
            return ranges
        raise failure

    def _node(self, host: str, port: int) -> Node:
        return self._nodes.setdefault(f"{host}:{port}", self._template.at(host, port))


def _keys(command: Command) -> Sequence[str]:
    return command[3 : 3 + command[2]] if command[0] == "EVAL" else command[1:2]


def _slot(command: Command) -> int:
    return key_slot(_keys(command)[0].encode())


def _guarded(command: Command) -> Command:
    """Adds a key that never exists to a script, so that a node that is losing the slot refuses it.

    Otherwise it would fail there half-way, at the first key that it deletes and then uses again.
    """
    if command[0] != "EVAL" or command[1].startswith("#!lua flags=no-writes"):
        return command
    keys = _keys(command)
    absent = keys[0].partition("}")[0] + "}:absent"
    return *command[:2], len(keys) + 1, *keys, absent, *command[3 + len(keys) :]


def _with_one_key(script: Command) -> Command:
    """A node that is gaining a slot refuses a script that names several keys, unless all exist."""
    keys, source = _keys(script), script[1].replace("\n", _KEYS_FROM_ARGUMENTS, 1)
    return "EVAL", source, 1, keys[0], *script[3 + len(keys) :], json.dumps(keys)
