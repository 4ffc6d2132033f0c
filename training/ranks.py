"""The processes of one fit, joined by `torch.distributed`. By default there is only this one."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from .model.network import Network
from .model.optimiser import EmbeddingTable
from .tensors import pick

_TIMEOUT_SECONDS = 600
_BYTES_AT_ONCE = 16 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """This process's place among them. All must make the same calls, in the same order."""

    index: int = 0
    count: int = 1
    device: str = "auto"  # This rank's `device` setting.

    @property
    def is_first(self) -> bool:
        return self.index == 0

    @property
    def rate_factor(self) -> float:
        """For the passes. An average of n ranks' changes is 1/n of their sum, and their
        accumulators hold 1/n of the squares, which already makes each step √n times as long.
        """
        return self.count**0.5

    def own(self, work: Iterable[T]) -> Iterator[T]:
        """This rank's share, as the ranks take turns."""
        return islice(work, self.index, None, self.count)

    def share(self, value: T) -> T:
        """The first rank's value."""
        values = [value]
        if self.count > 1:
            distributed.broadcast_object_list(values, src=0)
        return values[0]

    def gather(self, value: T) -> list[T]:
        """Every rank's value, in the order of the ranks."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def mean(self, parts: Sequence[Tensor]) -> float:
        """Over the entries of every rank's parts. All ranks get exactly the same number."""
        gathered = self.gather([part.cpu() for part in parts])
        return torch.cat([part for own in gathered for part in own]).mean().item()

    def reseed(self, generator: torch.Generator) -> None:
        """From here on, each rank draws its own negatives and dropout."""
        if not self.is_first:
            generator.manual_seed(generator.initial_seed() + self.index)

    def average(self, network: Network) -> None:
        """Average the ranks' weights and accumulators, in place. Clears the `changed` marks."""
        if self.count == 1:
            return
        changed = {name: _take_changed(table) for name, table in _tables(network).items()}
        for name, tensor in network.tensors().items():
            if (rows := changed.get(name.partition(".")[0])) is None:
                self._average(tensor)
            elif len(rows):
                for block in rows.split(_BYTES_AT_ONCE // tensor[0].nbytes):
                    tensor.index_copy_(0, block, self._average(pick(tensor, block)))

    def sum_accumulators(self, network: Network) -> None:
        """From the ranks' average to their sum, so that one rank can go on at the usual rate.

        Only rows need it: the towers' accumulators decay at every step, and so catch up.
        """
        for table in _tables(network).values():
            table.squares.mul_(self.count)

    def _average(self, tensor: Tensor) -> Tensor:
        distributed.all_reduce(tensor)
        return tensor.div_(self.count)


ALONE = Ranks()


@contextmanager
def joined(device: str = "auto", timeout_seconds: float = _TIMEOUT_SECONDS) -> Iterator[Ranks]:
    """Join torchrun's processes, if there are any. No rank waits longer than this for another."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks(device=device)
        return
    backend = "gloo"
    if device != "cpu" and torch.cuda.is_available():
        device = device if ":" in device else f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        torch.cuda.set_device(device)
        backend = "cpu:gloo,cuda:nccl"  # Pickled objects then stay out of the GPU's memory.
    distributed.init_process_group(backend, timeout=timedelta(seconds=timeout_seconds))
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        distributed.destroy_process_group()


def _tables(network: Network) -> dict[str, EmbeddingTable]:
    """By their names in `Network.tensors`."""
    tower = network.tower.learned
    parts = {"items": network.items, "attributes": network.attributes, "tower": tower}
    return {name: part for name, part in parts.items() if isinstance(part, EmbeddingTable)}


def _take_changed(table: EmbeddingTable) -> Tensor:
    """The rows that any rank has changed since the last call."""
    if len(table.changed):
        distributed.all_reduce(table.changed.view(torch.uint8), distributed.ReduceOp.MAX)
    rows = table.changed.nonzero()[:, 0]
    table.changed.zero_()
    return rows
