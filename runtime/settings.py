"""Every setting, and where each comes from: a flag, a TIDERANK_* variable or a TOML file."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import unquote

from pydantic import Field, ValidationError

from ..training.settings import TrainingSettings
from .reporting import UserError

SHARED_FOLDER = "shared"  # In the data folder: the snapshot that several workers map.
REPLAY_FOLDER = "replay"  # And the trainer's events, once it has no room for them all.
KEY_SETTINGS = ("read_key", "write_key", "api_key")  # From the narrowest scope to the widest.
_KEYS = r"^[ -~]*$"


class Settings(TrainingSettings):
    data_dir: Path = Path("tiderank-data")
    """The folder for the private Redis's files and the models."""
    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. Beyond loopback, an API key is needed."""
    grpc_port: int = Field(50051, ge=0, le=65535)
    """The gRPC port; 0 takes a free one."""
    http_port: int = Field(8080, ge=0, le=65535)
    """The port for HTTP and /metrics; 0 takes a free one."""
    api_key: str = Field("", pattern=_KEYS, repr=False)
    """The admin key, which the other commands also send. Commas part several keys."""
    write_key: str = Field("", pattern=_KEYS, repr=False)
    """Keys that may read, and write events, items and users."""
    read_key: str = Field("", pattern=_KEYS, repr=False)
    """Keys that may only read."""
    api_key_file: Path | None = None
    """Holds `api_key` if that is not set. Without such a file, `serve` writes a new key there."""
    tls_cert: Path | None = None
    """A PEM certificate chain. With `tls_key`, both ports speak only TLS."""
    tls_key: Path | None = None
    """The certificate's private key, as PEM without a passphrase."""
    redis_url: str = Field("", pattern=r"^$|^(redis|rediss|unix)://", repr=False)
    """Your own Redis: redis://:PASSWORD@HOST:PORT, or rediss://… for TLS. For a primary and its
    replicas, or for nodes of a cluster, write HOST:PORT,HOST:PORT. If empty, a private one runs in
    the data folder."""
    allow_volatile_redis: bool = False
    """Accept a Redis without an append-only file, whose crash loses acknowledged events."""
    key_prefix: str = Field("tiderank", pattern=r"^[A-Za-z0-9_.-]+$")
    """Starts every Redis key, so that several instances can share one Redis."""
    models_url: str = Field("", repr=False)
    """A folder or fsspec URL for the model files. If empty, `models` in the data folder."""
    role: Literal["all", "server", "trainer"] = "all"
    """Which half to run: `server` answers calls; `trainer` trains and builds the index."""
    workers: int = Field(1, ge=1, le=256)
    """Processes that answer calls, each on one core. Linux deals connections out among them."""
    events_only_items: Literal["auto", "listed", "hidden"] = "auto"
    """Items that only events have named. `auto` lists them until a `--hide-missing` feed."""
    impression_days: float = Field(7, gt=0)
    """Impressions are deleted after about this long."""
    retention_days: float = Field(0, ge=0)
    """Events with a time older than this are deleted. 0 keeps them for ever."""
    erasure_seconds: float = Field(3600, gt=0)
    """Deleted events leave the streams, the trainer and the private Redis's files in this time."""
    index_seconds: float = Field(60, gt=0)
    """While the model changes, the index is rebuilt at least this often."""
    search_device: str = Field("cpu", pattern=r"^(cpu|cuda(:[0-9]+)?)$")
    """Where a worker searches the index: `cpu`, or with faiss-gpu `cuda` or `cuda:N`."""
    server: str = "127.0.0.1:50051"
    """The gRPC address that the other commands call."""
    tls: bool = False
    """The other commands use TLS, and trust the usual authorities."""
    tls_ca: Path | None = None
    """The other commands use TLS, and trust the authorities in this PEM file."""

    def keys_in(self, setting: str) -> list[str]:
        return [key.strip() for key in getattr(self, setting).split(",") if key.strip()]

    def secrets(self) -> list[str]:
        """The keys, and whatever the URLs hold between the user's name and the host."""
        passwords = re.findall(
            r"(?<=://)[^:\s]*:(\S+)@|password=([^&\s]+)", f"{self.redis_url} {self.models_url}"
        )
        written = [secret for pair in passwords for secret in pair if secret]
        return [
            *written,
            *map(unquote, written),
            *(key for name in KEY_SETTINGS for key in self.keys_in(name)),
        ]

    def with_absolute_paths(self) -> Self:
        paths = {
            name: path.expanduser().absolute()
            for name in ("data_dir", "tls_cert", "tls_key")
            if (path := getattr(self, name))
        }
        models_url = self.models_url or str(paths["data_dir"] / "models")
        if "://" not in models_url:
            models_url = str(Path(models_url).expanduser().absolute())
        return self.model_copy(update=paths | {"models_url": models_url})

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


def load_settings(flags: Mapping[str, Any], config: Path | None) -> Settings:
    """`flags` holds what was given by a flag or a variable, and None for the rest."""
    try:
        in_file = tomllib.loads(config.read_text("utf-8-sig")) if config else {}
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {config}: {error}") from error
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings.model_validate(in_file | given)
    except ValidationError as error:
        # Built by hand, since pydantic's own text repeats the value, which may hold a password.
        problems = [
            f"{'.'.join(map(str, problem['loc']))}: "
            + ("no such setting" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        ]
        raise UserError("Bad setting. " + "; ".join(problems)) from None
