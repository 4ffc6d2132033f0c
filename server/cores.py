"""Keeps a worker's threads together on one core, and moves them when another core is freer.

The GIL lets only one run at a time anyway. Spread over cores, they spend half of a call's time in
waking each other, which the system's scheduler cannot know.
"""

import contextlib
import os
import random
import threading
import time
from pathlib import Path

_PERIOD_SECONDS = 1
_WORTH_A_MOVE = 0.25  # Of a core.


def keep_together(stop: threading.Event) -> None:
    """Linux only. The main thread, which loads models, stays free to move."""
    if hasattr(os, "sched_setaffinity"):
        threading.Thread(target=_follow_free_cores, args=[stop], daemon=True).start()


def never_preempt() -> None:
    """For a thread that others of the worker wake. It could only wait for the GIL that they hold.

    Not for one that reads a socket, which must be able to preempt the trainer.
    """
    with contextlib.suppress(AttributeError, OSError):  # Linux only, unless a sandbox forbids it.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def freest(core: int, free: dict[int, float], own_use: float) -> int:
    """`free` is each core's idle share. The worker's own use of `core` counts as idle."""
    best = max(free, key=lambda other: (free[other], random.random()))
    return best if core not in free or free[best] > free[core] + own_use + _WORTH_A_MOVE else core


def _follow_free_cores(stop: threading.Event) -> None:
    with contextlib.suppress(OSError):  # A sandbox may forbid it.
        free, used = _free_seconds(), time.process_time()
        _move_to(core := random.choice([*os.sched_getaffinity(os.getpid())]))
        # Jittered, so that two workers on one core do not both leave it.
        while not stop.wait(period := _PERIOD_SECONDS * (0.5 + random.random())):
            before, free, used_before, used = free, _free_seconds(), used, time.process_time()
            allowed = os.sched_getaffinity(os.getpid()) & free.keys() & before.keys()
            shares = {n: (free[n] - before[n]) / period for n in allowed}
            if shares and core != (core := freest(core, shares, (used - used_before) / period)):
                _move_to(core)


def _free_seconds() -> dict[int, float]:
    """How long each core has been idle, or at work for a niced process such as the trainer."""
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines()[1:])
    return {
        int(name[3:]): (int(ticks[1]) + int(ticks[3]) + int(ticks[4])) / os.sysconf("SC_CLK_TCK")
        for name, *ticks in lines
        if name.startswith("cpu")
    }


def _move_to(core: int) -> None:
    """Threads that start later inherit it."""
    for thread in {int(task.name) for task in Path("/proc/self/task").iterdir()} - {os.getpid()}:
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(thread, {core})
