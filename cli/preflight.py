"""What must be ours before anything starts: the data folder and the ports."""

import errno
import fcntl
import os
import socket
import time
from pathlib import Path

from .output import UserError

_LOCK_WAIT_SECONDS = 3  # The children of a killed server need a moment to notice and exit.


def lock_folder(folder: Path) -> int:
    """Return a locked descriptor. Children inherit it, so it is held until the last is gone."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder / "lock", os.O_CREAT | os.O_RDWR, 0o600)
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
