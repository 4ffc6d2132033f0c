"""What a step asks of its kernels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..data.attributes import Attributes
from ..data.batches import Batch
from ..model.losses import Candidates, Scores
from ..model.network import Network
from ..settings import TrainingSettings


class Reading(NamedTuple):
    """All that one batch takes from the tables, and from the events that it refers to."""

    pools: Tensor  # [examples, decays, dimensions]: the decayed sums of each history.
    negatives: Tensor  # [negatives, dimensions]
    trend: Tensor  # [groups, negatives, terms]
    candidates: Candidates
    # After the backward pass, updates the rows that were read. Takes the rate and Adagrad's decay.
    update: Callable[[float, Tensor], None]


class Kernels(ABC):
    def __init__(
        self,
        attributes: Attributes,
        network: Network,
        settings: TrainingSettings,
        generator: torch.Generator,
    ) -> None:
        self._attributes = attributes
        self._network = network
        self._settings = settings
        self._generator = generator

    @abstractmethod
    def read(self, batch: Batch, dropout: float = 0, history_dropout: float = 0) -> Reading: ...

    @abstractmethod
    def loss(self, scores: Scores, candidates: Candidates, weights: Tensor) -> Tensor:
        """The examples' weighted losses, summed."""
