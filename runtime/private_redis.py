"""The Redis that `tiderank serve` runs for itself."""

import shutil
from pathlib import Path

from .reporting import UserError

FOLDER = "redis"
# Relative to the data folder, where every child runs: a socket's path may have only 100 bytes.
URL = f"unix://?path={FOLDER}/redis.sock"

_OPTIONS = {
    "port": "0",
    "unixsocket": "redis.sock",
    "unixsocketperm": "700",
    "appendonly": "yes",
    "appendfsync": "always",
    "aof-use-rdb-preamble": "no",  # That form would keep the bytes of trimmed stream entries.
    "save": "",
    "logfile": "redis.log",
    "loglevel": "warning",
}
# Redis does not watch its standard input, so a subshell does, and Redis takes the shell's place.
_WITH_LIFELINE = 'exec 3<&0; (read -r _ <&3; kill $$) >/dev/null 2>&1 & exec "$@" 3<&-'


def redis_program() -> str:
    program = shutil.which("redis-server") or shutil.which("valkey-server")
    if program is None:
        raise UserError(
            "Neither redis-server nor valkey-server is on the PATH. Install one (7.0 or newer), "
            "or name your own Redis with --redis-url."
        )
    return str(Path(program).absolute())


def redis_command() -> list[str]:
    options = [word for name, value in _OPTIONS.items() for word in (f"--{name}", value)]
    return ["sh", "-c", _WITH_LIFELINE, "sh", redis_program(), *options]
