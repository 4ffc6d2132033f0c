"""Takes a fused step on the CPU in which each launch only compiles its kernel, for an H100.

Prints each kernel's name, and whether it uses that chip's matrix instructions.
"""

import numpy as np
import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.runtime.jit import JITFunction

from tiderank.core.catalogue import Item
from tiderank.core.events import Events
from tiderank.training.backend import Backend
from tiderank.training.kernels import fused
from tiderank.training.learner import Learner
from tiderank.training.settings import TrainingSettings

SHARED_MEMORY_BYTES = 227 * 1024


class AbsentHopper:
    def get_current_device(self):
        return 0

    def get_current_stream(self, _):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)


def compile_only(kernel, *arguments, run=JITFunction.run, **options):
    compiled = run(kernel, *arguments, **options | {"warmup": True})
    assert compiled.asm["cubin"] and compiled.metadata.shared <= SHARED_MEMORY_BYTES, compiled.name
    print(compiled.name, "wgmma" in compiled.asm["ptx"])


driver.set_active(AbsentHopper())
JITFunction.run = compile_only
fused.PRODUCTS["cpu"] = fused.PRODUCTS["cuda"]
for estimator in ("margin", "suppressed-margin", "sigmoid"):
    learner = Learner(
        TrainingSettings(estimator=estimator), Backend(torch.device("cpu"), fused=True)
    )
    learner.describe([Item(0, "", tags=("a",))])
    learner.learn(Events(np.arange(64), np.arange(64), np.zeros(64)))
