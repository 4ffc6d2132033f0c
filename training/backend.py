"""Where a trainer runs, and with which kernels."""

from dataclasses import dataclass, replace

import torch

from .settings import DEFAULT_SIZES, Sizes, TrainingSettings


@dataclass(frozen=True)
class Backend:
    device: torch.device
    fused: bool = False
    compiled: bool = False
    products: torch.dtype = torch.float32  # Of the tower and the loss, with compiled kernels.

    def __str__(self) -> str:
        if self.device.type == "cpu":
            return "cpu"
        kernels = "fused" if self.fused else "plain"
        return f"{self.device} ({torch.cuda.get_device_name(self.device)}, {kernels} kernels)"

    def sizes(self, settings: TrainingSettings) -> Sizes:
        default = DEFAULT_SIZES[self.device.type]
        subset = default.subset if settings.subset_size is None else settings.subset_size
        return Sizes(settings.batch_size or default.batch, subset)


REFERENCE = Backend(torch.device("cpu"))
# Without instructions for it, bf16 is slower than fp32.
_HAS_BF16 = torch.cpu._is_avx512_bf16_supported()  # pyright: ignore[reportPrivateUsage]
CPU = replace(REFERENCE, compiled=True, products=torch.bfloat16 if _HAS_BF16 else torch.float32)


def gpus() -> list[str]:
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return [
        f"cuda:{number} {card.name}, {card.total_memory >> 30} GiB, sm_{card.major}{card.minor}"
        for number, card in enumerate(cards)
    ]
