"""Checks before start-up: the data folder's lock, the ports, the API keys and TLS."""

import errno
import fcntl
import logging
import os
import secrets
import socket
import ssl
import time
from pathlib import Path

from ..server.transport.access import is_loopback
from .reporting import UserError
from .settings import KEY_SETTINGS, Settings

_LOCK_WAIT_SECONDS = 3  # The children of a killed server need a moment to notice and exit.
_SHORTEST_KEY = 16

log = logging.getLogger(__name__)


def check_access(settings: Settings) -> None:
    if not settings.api_key_file:
        _check_keys(settings)
    if settings.tls_cert or settings.tls_key:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            pair = (Path(path or "").expanduser() for path in (settings.tls_cert, settings.tls_key))
            context.load_cert_chain(*pair, password="")
        except OSError as error:
            raise UserError(
                f"--tls-cert and --tls-key must name a matching pair of PEM files: {error}"
            ) from None


def with_key_from_file(settings: Settings) -> Settings:
    if path := settings.api_key_file:
        try:
            if not settings.api_key and not path.exists():
                path.with_suffix(".partial").write_text(secrets.token_urlsafe(32) + "\n")
                path.with_suffix(".partial").rename(path)
                log.warning("A new API key is in %s.", path)
            key = settings.api_key or path.read_text("utf-8-sig").strip()
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot use {path} for the API key: {error}") from error
        settings = settings.model_copy(update={"api_key": key})
        if not settings.keys_in("api_key"):
            raise UserError(f"{path} holds no key. Remove it, and a new one is made.")
        _check_keys(settings)
    return settings


def _check_keys(settings: Settings) -> None:
    keys = [key for name in KEY_SETTINGS for key in settings.keys_in(name)]
    if not is_loopback(settings.host) and min(map(len, keys), default=0) < _SHORTEST_KEY:
        raise UserError(
            f"Other machines can reach {settings.host}, so it needs API keys of {_SHORTEST_KEY} "
            "characters or more. Set TIDERANK_API_KEY, or pass --api-key-file to have one made."
        )


def lock_folder(folder: Path) -> int:
    """Return a locked descriptor. Children inherit it, so it is held until the last is gone."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600)
        if folder.stat().st_uid == os.getuid():  # A mounted volume's root may be another's.
            folder.chmod(folder.stat().st_mode & ~0o077)
    except OSError as error:
        raise UserError(f"Cannot use {folder} as the data folder: {error.strerror}.") from error
    give_up = time.monotonic() + _LOCK_WAIT_SECONDS
    while time.monotonic() < give_up:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        except BlockingIOError:
            time.sleep(0.05)
    os.close(lock)
    raise UserError(f"Another Tiderank is using {folder}. Stop it, or pass another --data-dir.")


def free_ports(host: str, wanted: dict[str, int]) -> dict[str, int]:
    """Check that each setting's port is free, and choose one for each that is 0."""
    listeners: dict[str, socket.socket] = {}
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        for setting, port in wanted.items():
            flag = "--" + setting.replace("_", "-")
            try:
                listeners[setting] = socket.create_server((host, port), family=family)
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    raise UserError(f"Port {port} is in use. Choose another with {flag}.") from None
                raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}") from None
        return {setting: listener.getsockname()[1] for setting, listener in listeners.items()}
    finally:
        for listener in listeners.values():
            listener.close()
