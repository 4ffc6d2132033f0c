"""An experiment: its variants, the split of users among them, and its calendar."""

import hashlib
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

SECOND_US = 10**6
HOUR_US = 3600 * SECOND_US
_HOURLY_UP_TO = 48


class Variant(NamedTuple):
    name: str
    share: float
    list: str


@dataclass(frozen=True)
class Experiment:
    scenario: str
    number: int
    variants: tuple[Variant, ...]
    started_us: int
    ended_us: int = 0  # 0 while it runs.
    open_until_us: int = 0  # After its end, late events and deletions count up to this time.
    is_final: bool = False  # Its report is stored, and its participants are dropped.

    @cached_property
    def key(self) -> str:
        """Differs from that of any experiment of a deleted scenario with the same name."""
        return f"{scenario_key(self.scenario)}-{self.number}-{self.started_us}"

    def variant_of(self, user_id: str) -> int:
        """Each experiment splits anew, so that no group carries over what the last did to it."""
        text = f"{self.scenario}\n{self.number}\n{user_id}"
        draw = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest())
        return bisect_right(self._bounds, draw / 2**48)

    def period_of(self, time_us: int) -> int:
        """The hours from the start to the end of this time's period: an hour, and later a day."""
        hours = max(time_us - self.started_us, 0) // HOUR_US
        return hours + 1 if hours < _HOURLY_UP_TO else (hours // 24 + 1) * 24

    @cached_property
    def _bounds(self) -> list[float]:
        *bounds, total = accumulate(variant.share for variant in self.variants)
        return [bound / total for bound in bounds]


def scenario_key(name: str) -> str:
    """Stands for the name in keys and in lists' ids, which end up in URLs."""
    return hashlib.blake2b(name.encode(), digest_size=6).hexdigest()
