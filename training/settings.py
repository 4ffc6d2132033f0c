"""The trainer's settings. This module imports no torch, so every process may read them."""

from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, field_validator

Tower = Literal["history", "user"]  # Only the first can be served, so this is no setting.

_DEFAULT_DIMENSIONS = 128
MOST_FUSED_DIMENSIONS = 256  # A tile's gradient must fit in registers.


class Sizes(NamedTuple):
    batch: int
    subset: int
    hurried_subset: int  # While events are waiting.


DEFAULT_SIZES = {"cpu": Sizes(512, 2048, 1024), "cuda": Sizes(1024, 16_384, 16_384)}


class TrainingSettings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:[0-9]+)?)$")
    """Where to train and to build indexes: `cpu`, `cuda` or `cuda:N`; `auto` prefers CUDA."""
    training_threads: int = Field(0, ge=0)
    """CPU threads for training; 0 takes half the cores, and at most 8."""
    event_weights: dict[str, Annotated[float, Field(ge=-100, le=100)]] = {}
    """Weights for event types, as `star=2,skip=-1` or a TOML table. A view is 1; 0 teaches nothing,
    and a negative weight makes a dislike."""
    dimensions: int | None = Field(None, ge=4, le=1024)
    """The length of an item's embedding. If it is set to another than the stored model's, the
    trainer fits anew. By default a fit takes 128."""
    objective: Literal["batch-rank", "softmax", "batch-bpr", "bpr", "warp"] = "batch-rank"
    """What training minimises. `batch-rank` is a `loss` of the rank from an `estimator`."""
    estimator: Literal["margin", "suppressed-margin", "sigmoid"] = "margin"
    """How a negative's lead over the target counts toward the estimated rank."""
    loss: Literal["log", "polynomial", "exponential"] = "log"
    """How the estimated rank becomes a loss."""
    polynomial_power: float = Field(0.1, gt=0, lt=1)
    """The p of the polynomial loss, (1 + rank)^p."""
    exponential_reach: float = Field(0.1, gt=0)
    """The exponential loss is 1 - exp(-rank / reach), with reach this share of the catalogue."""
    batch_size: int | None = Field(None, ge=128, multiple_of=128)
    """Events in one step; a multiple of 128. By default 512 on a CPU and 1,024 on a GPU."""
    subset_size: int | None = Field(None, ge=0)
    """Items sampled as negatives in one step, beside the batch's own; 0 takes the whole catalogue.
    By default 16,384 on a GPU. On a CPU, 2,048, or 1,024 while it is behind the stream."""
    learning_rate: float = Field(0.1, ge=0, le=10)
    """The size of an item embedding's first steps. All other rates follow it; 0 freezes all."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The share of each item embedding's entries that a step leaves out."""
    history_dropout: float = Field(0.1, ge=0, lt=1)
    """The share of each history's events, apart from the last, that a step leaves out."""
    replay_ratio: float = Field(1, ge=0, le=16)
    """Older events replayed for each new one."""
    event_memory_mb: float | None = Field(None, ge=0.1)
    """The trainer's memory for events, in MiB; a million take about 1,050. Past it, it trains on
    the newest. By default a quarter of the machine's, its container's or its GPU's memory."""
    max_passes: int = Field(20, ge=1)
    """The most passes of a fit over its events. Held-out events usually stop it sooner."""
    checkpoint_seconds: float = Field(300, gt=0)
    """While events arrive, a checkpoint is written and the streams are trimmed this often."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds the initial weights and all sampling."""

    @field_validator("event_weights", mode="before")
    @classmethod
    def _named_weights(cls, given: object) -> object:
        if isinstance(given, str):
            pairs = (pair.partition("=") for pair in given.split(",") if pair.strip())
            given = {name: weight for name, _, weight in pairs}
        if isinstance(given, dict):
            given = {name.strip().lower(): weight for name, weight in given.items()}
            if "impression" in given:
                raise ValueError("an impression takes no weight")
        return given

    @property
    def embedding_length(self) -> int:
        return self.dimensions or _DEFAULT_DIMENSIONS

    @property
    def can_fuse(self) -> bool:
        """Whether there are fused kernels for this model."""
        return self.objective == "batch-rank" and self.embedding_length <= MOST_FUSED_DIMENSIONS
