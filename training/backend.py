"""Where a trainer runs, and with which kernels."""

import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from .settings import DEFAULT_SIZES, Sizes, TrainingSettings

_DEVICE_FILES = Path("/dev")
_LISTING_SECONDS = 10


@dataclass(frozen=True)
class Backend:
    device: torch.device
    fused: bool = False
    products: torch.dtype = torch.float32  # Of the tower and the loss, on a CPU.
    compiled: bool = False  # Whether a CPU runs the Numba kernels.

    def __str__(self) -> str:
        if self.device.type == "cpu":
            return "cpu"
        kernels = "fused" if self.fused else "plain"
        return f"{self.device} ({torch.cuda.get_device_name(self.device)}, {kernels} kernels)"

    def sizes(self, settings: TrainingSettings) -> Sizes:
        default = DEFAULT_SIZES[self.device.type]
        subsets = default[1:] if settings.subset_size is None else [settings.subset_size] * 2
        return Sizes(settings.batch_size or default.batch, *subsets)


REFERENCE = Backend(torch.device("cpu"))
# Without instructions for it, bf16 is slower than fp32.
_HAS_BF16 = torch.cpu._is_avx512_bf16_supported()  # pyright: ignore[reportPrivateUsage]
CPU = replace(REFERENCE, products=torch.bfloat16 if _HAS_BF16 else torch.float32, compiled=True)


def gpus() -> list[str]:
    if not torch.cuda.is_available():  # It may still count cards that it cannot open.
        return []
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return [
        f"cuda:{number} {card.name}, {card.total_memory >> 30} GiB, sm_{card.major}{card.minor}"
        for number, card in enumerate(cards)
    ]


def why_no_cuda() -> str:
    """For a torch that reports no CUDA: why it cannot use this machine's card, or "" if none."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not _has_nvidia_card():
        return ""
    reason = "it is a build without CUDA"
    if torch.version.cuda:
        reason = f"it is built for CUDA {torch.version.cuda}"
        try:
            torch.cuda.init()
        except Exception as error:  # Only this says what is wrong, such as an old driver.
            reason += f", and {' '.join(str(error).split())}"
    return f"torch {torch.__version__} cannot use this machine's NVIDIA card: {reason}"[:300]


def _has_nvidia_card() -> bool:
    """With a broken driver `nvidia-smi` fails, and under WSL there are no device files."""
    if any(_DEVICE_FILES.glob("nvidia[0-9]*")):
        return True
    try:
        listing = subprocess.run(
            ["nvidia-smi", "-L"], capture_output=True, timeout=_LISTING_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return listing.stdout.startswith(b"GPU ")
