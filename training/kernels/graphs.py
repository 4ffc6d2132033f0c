"""A step as a CUDA graph: one launch in place of one for each kernel."""

import gc
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

# A fit runs beside the online learner, and waiting for the device would end the other's capture.
_CAPTURING = threading.Lock()


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    plan: Tensor
    loss: Tensor


class CapturedStep:
    """A graph holds addresses and shapes, so it is made anew when a table has grown.

    Plans are padded to a power of two, so that a few graphs serve for every size.
    """

    def __init__(
        self,
        step: Callable[[Tensor], Tensor],
        layout: Callable[[], Hashable],
        generator: torch.Generator,
    ) -> None:
        self.captures = 0
        self._step = step
        self._layout = layout
        self._generator = generator
        self._stream = torch.cuda.Stream(generator.device)
        self._captured: dict[int, _Capture] = {}
        self._captured_layout: Hashable = None

    def __call__(self, plan: Tensor) -> Tensor:
        groups = 1 << (len(plan) - 1).bit_length()
        padded = torch.zeros(groups, plan.shape[1], dtype=plan.dtype, pin_memory=True)
        padded[: len(plan)] = plan
        padded[len(plan) :, 0] = plan[0, 0]  # An empty group, whose target is a negative already.
        if (layout := self._layout()) != self._captured_layout:
            torch.cuda.current_stream().synchronize()
            self._captured, self._captured_layout = {}, layout
        if groups not in self._captured:
            with _CAPTURING:
                return self._run_and_capture(padded.to(self._generator.device))
        capture = self._captured[groups]
        capture.plan.copy_(padded, non_blocking=True)
        capture.graph.replay()
        return capture.loss

    def _run_and_capture(self, plan: Tensor) -> Tensor:
        """Capturing runs nothing, so the step that warms the kernels up is the real one."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            loss = self._step(plan)
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(self._generator)
        # Thread-local, since the publisher may be copying a model to the host meanwhile.
        capturing = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
        gc.disable()  # Collecting a discarded learner would free its graphs, which ends a capture.
        try:
            with capturing:
                self._captured[len(plan)] = _Capture(graph, plan, self._step(plan))
        finally:
            gc.enable()
        self.captures += 1
        return loss


def addresses(owners: Iterable[object]) -> list[tuple[int, torch.Size]]:
    """Where each tensor that these objects hold lies, and its shape."""
    held = (value for owner in owners for value in vars(owner).values())
    return [(value.data_ptr(), value.shape) for value in held if isinstance(value, Tensor)]
