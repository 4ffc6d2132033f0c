"""Every setting, and where each comes from: a flag, a TIDERANK_* variable or a TOML file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from ..training.settings import TrainingSettings
from .output import UserError


class Settings(TrainingSettings):
    data_dir: Path = Path("tiderank-data")
    """The folder for the private Redis's files and the models."""
    host: str = Field("127.0.0.1", min_length=1)
    """The address to listen on. There is no authentication, so keep it private."""
    grpc_port: int = Field(50051, ge=0, le=65535)
    """The gRPC port; 0 takes a free one."""
    http_port: int = Field(8080, ge=0, le=65535)
    """The port for HTTP and /metrics; 0 takes a free one."""
    redis_url: str = Field("", pattern=r"^$|^(redis|rediss|unix)://", repr=False)
    """Your own Redis, as redis://HOST:PORT. If empty, a private one runs in the data folder."""
    key_prefix: str = Field("tiderank", pattern=r"^[A-Za-z0-9_.-]+$")
    """Starts every Redis key, so that several instances can share one Redis."""
    models_url: str = ""
    """A folder or fsspec URL for the model files. If empty, `models` in the data folder."""
    role: Literal["all", "server", "trainer"] = "all"
    """Which half to run: `server` answers calls; `trainer` trains and builds the index."""
    impression_days: float = Field(7, gt=0)
    """Impressions are deleted after about this long. No other event expires."""
    index_seconds: float = Field(60, gt=0)
    """While the model changes, the index is rebuilt at least this often."""
    search_device: str = Field("cpu", pattern=r"^(cpu|cuda(:[0-9]+)?)$")
    """Where a worker searches the index: `cpu`, or with faiss-gpu `cuda` or `cuda:N`."""
    server: str = "127.0.0.1:50051"
    """The gRPC address that `import`, `recommend` and `status` call."""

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
