"""Who may make which calls."""

import hashlib
import ipaddress
from collections.abc import Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple


class Scope(IntEnum):
    """Each includes those before it."""

    READ = 1
    WRITE = 2
    ADMIN = 3


class UnauthenticatedError(Exception):
    """The call came without a key that this server knows."""


class PermissionDeniedError(Exception):
    """The key's scope is too narrow."""


class Tls(NamedTuple):
    certificate: Path
    key: Path


class Keys:
    """With no keys, everybody may do everything."""

    def __init__(self, keys: Mapping[Scope, Sequence[str]]) -> None:
        self._scopes = {_digest(key): scope for scope in sorted(keys) for key in keys[scope]}

    @property
    def are_needed(self) -> bool:
        return bool(self._scopes)

    def check(self, authorization: str, needed: Scope) -> None:
        if not self.are_needed:
            return
        scheme, _, key = authorization.partition(" ")
        scope = self._scopes.get(_digest(key.strip())) if scheme.lower() == "bearer" else None
        if scope is None:
            raise UnauthenticatedError("Send a valid API key, as `authorization: Bearer KEY`.")
        if scope < needed:
            raise PermissionDeniedError(
                f"This call needs a key with the {needed.name.lower()} scope."
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _digest(key: str) -> bytes:
    """Keys are looked up by digest, so that timing reveals nothing about them."""
    return hashlib.sha256(key.encode()).digest()
