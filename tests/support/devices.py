"""The backends that this machine can test."""

import os
from importlib.util import find_spec

import pytest
import torch

from tiderank.training.backend import CPU, Backend

HAS_GPU = torch.cuda.is_available()
if not HAS_GPU:
    os.environ["TRITON_INTERPRET"] = "1"  # Read when a kernel is defined.

DEVICE = torch.device("cuda" if HAS_GPU else "cpu")
FASTEST = Backend(DEVICE, fused=True) if HAS_GPU else CPU
FUSED = Backend(DEVICE, fused=True)  # Without a GPU, in Triton's interpreter.

needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no CUDA device")
needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="Triton is only made for Linux")
