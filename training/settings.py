"""The trainer's settings. This module imports no torch, so every process may read them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class TrainingSettings(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:[0-9]+)?)$")
    """`cpu`, `cuda` or `cuda:N`; `auto` takes CUDA where there is one."""
    training_threads: int = Field(0, ge=0)
    """CPU threads for training; 0 takes half the cores, and at most 8."""
    dimensions: int = Field(128, ge=4, le=1024)
    """The length of an item's vector. After a change, the trainer fits anew."""
    estimator: Literal["margin", "suppressed-margin"] = "margin"
    """How a rival's lead over the target counts toward the estimated rank."""
    batch_size: int = Field(512, ge=128, multiple_of=128)
    """Events in one step; a multiple of 128."""
    subset_size: int = Field(1024, ge=1)
    """Items sampled as rivals in one step, beside the batch's own."""
    learning_rate: float = Field(0.1, ge=0, le=10)
    """The size of an item vector's first steps. The tower's rates follow it; 0 freezes all."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """The share of each item vector's entries that a step leaves out."""
    replay_ratio: float = Field(1, ge=0, le=16)
    """Older events replayed for each new one."""
    max_passes: int = Field(20, ge=1)
    """The most passes of a fit over its events. Held-out events usually stop it sooner."""
    checkpoint_seconds: float = Field(300, gt=0)
    """While events arrive, a checkpoint is written and the streams are trimmed this often."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds the initial weights and all sampling."""
