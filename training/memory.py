"""How many events the trainer has room for."""

import os
from pathlib import Path

import torch

from .settings import TrainingSettings

OVERFLOW = 1.25  # It holds up to this many times its capacity, and then drops the oldest.
# As measured at the peak: while the online learner drops its oldest events, beside a fit.
BYTES_PER_EVENT = 1100
_MOST_EVENTS = 2**30  # Positions have 31 bits.
_DEFAULT_SHARE = 0.25
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def event_capacity(settings: TrainingSettings, device: torch.device) -> int:
    given = settings.event_memory_mb
    room = given * 2**20 if given else _DEFAULT_SHARE * _memory_bytes(device)
    return min(int(room / BYTES_PER_EVENT), _MOST_EVENTS)


def _memory_bytes(device: torch.device) -> int:
    """The machine's, its container's or its card's, whichever is least."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits = (path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists())
    sizes += [int(limit) for limit in limits if limit.isdigit()]
    if device.type == "cuda":
        sizes.append(torch.cuda.get_device_properties(device).total_memory)
    return min(sizes)
