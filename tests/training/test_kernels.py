"""The fused kernels: on the GPU if there is one, and otherwise in Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from devices import DEVICE, FUSED, HAS_GPU, needs_gpu, needs_triton
from planted import START, visits
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.training.rank_cases import (
    as_bf16_holds,
    errors_against_float64,
    losses_and_gradients,
    random_case,
)
from tiderank.core.catalogue import Item
from tiderank.core.events import Events
from tiderank.training import checks
from tiderank.training.backend import Backend
from tiderank.training.data import schedule
from tiderank.training.data.batches import OWN_ITEMS
from tiderank.training.learner import Learner
from tiderank.training.model.objectives import rank_loss
from tiderank.training.settings import TrainingSettings

pytestmark = needs_triton

ESTIMATORS = ("margin", "suppressed-margin", "sigmoid")
LOSSES = ("log", "polynomial", "exponential")
# The type of the products, and the error allowed with it.
PRODUCTS, TOLERANCE = (torch.bfloat16, 1e-2) if HAS_GPU else (torch.float32, 1e-4)


@pytest.fixture
def in_bf16(monkeypatch):
    """Teaches Triton's interpreter to multiply in bf16, and to round to it as a GPU does."""
    from triton import language as tl
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    from tiderank.training.kernels import fused

    cast, dot = InterpreterBuilder.cast_impl, InterpreterBuilder.create_dot

    def rounding_cast(builder, value, target):
        if target.scalar != tl.bfloat16:
            return cast(builder, value, target)
        rounded = torch.tensor(value.data).bfloat16().view(torch.uint16).numpy()
        return TensorHandle(rounded, tl.bfloat16)

    def widening_dot(builder, left, right, *rest):
        wide = (
            TensorHandle((t.data.astype(np.uint32) << 16).view(np.float32), tl.float32)
            if t.dtype == tl.bfloat16
            else t
            for t in (left, right)
        )
        return dot(builder, *wide, *rest)

    monkeypatch.setattr(InterpreterBuilder, "cast_impl", rounding_cast)
    monkeypatch.setattr(InterpreterBuilder, "create_dot", widening_dot)
    monkeypatch.setitem(fused.PRODUCTS, "cpu", torch.bfloat16)


def fused_losses(candidates, settings):
    from tiderank.training.kernels import fused

    def losses_of(scores):
        rounded = scores._replace(trend=scores.trend.to(fused.PRODUCTS[DEVICE.type]))
        return rank_loss(
            fused.fused_ranks(rounded, candidates, settings.estimator), candidates, settings
        )

    return losses_of


def assert_agrees(examples, negatives, dimensions, tolerance=TOLERANCE, **settings):
    settings = TrainingSettings(**settings)
    scores, candidates, weights = random_case(examples, negatives, dimensions, DEVICE, most_own=10)
    losses_of = fused_losses(candidates, settings)
    errors = errors_against_float64(losses_of, as_bf16_holds(scores), candidates, weights, settings)
    assert all(error < tolerance for error in errors), errors


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_products_in_bf16_keep_the_gradients_within_a_hundredth(in_bf16, estimator):
    assert_agrees(20, 701, 64, tolerance=1e-2, estimator=estimator)


def test_products_in_bf16_pass_the_check_at_start_up_with_room_to_spare(in_bf16, monkeypatch):
    if not HAS_GPU:
        monkeypatch.setattr(checks, "_STEPS", 1)
    assert checks.disagreement(FUSED, TrainingSettings()) < checks.TOLERANCE / 2


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_estimator_and_loss_agrees_with_float64(estimator, loss):
    assert_agrees(200 if HAS_GPU else 9, 701, 64, estimator=estimator, loss=loss)


@pytest.mark.parametrize(
    "shape", [(1, 40, 4), (70, 333, 100), (5, 129, 192), (3, 64, 256)], ids=str
)
def test_sizes_need_be_no_multiple_of_a_tile(shape):
    assert_agrees(*shape, estimator="sigmoid")


@needs_gpu
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_programs_that_share_a_row_or_a_column_add_up(estimator):
    assert_agrees(3001, 20_011, 192, estimator=estimator)


def test_a_row_whose_negatives_are_all_its_own_has_no_loss_and_no_gradient():
    scores, candidates, weights = random_case(4, 30, 64, DEVICE, most_own=29)
    candidates.own_counts.fill_(29)
    losses_of = fused_losses(candidates, TrainingSettings())
    losses, *gradients = losses_and_gradients(losses_of, scores, weights)
    assert losses.max() < 1e-3
    assert max(gradient.abs().max() for gradient in gradients) < 1e-3


def test_a_diverged_embedding_is_not_hidden():
    scores, candidates, _ = random_case(4, 30, 64, DEVICE)
    scores.embeddings[7] = torch.nan
    assert fused_losses(candidates, TrainingSettings())(scores).isnan().all()


@needs_gpu
def test_the_memory_of_the_loss_is_linear_in_batch_and_subset():
    def extra_bytes(size):
        scores, candidates, weights = random_case(size, size, 64, DEVICE)
        scores = scores._replace(trend=scores.trend.to(PRODUCTS))
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        losses_and_gradients(fused_losses(candidates, TrainingSettings()), scores, weights)
        return torch.cuda.max_memory_allocated() - before

    extra_bytes(64)  # Lets cuBLAS take its workspace.
    assert extra_bytes(32_768) < 4.2 * extra_bytes(8192)


@pytest.mark.parametrize(("tower", "dimensions"), [("history", 24), ("user", 64)])
def test_a_fused_step_learns_what_a_plain_one_learns(tower, dimensions, monkeypatch):
    if not HAS_GPU:
        monkeypatch.setattr(checks, "_STEPS", 1)  # Further steps test the graph.
    error = checks.disagreement(FUSED, TrainingSettings(dimensions=dimensions), tower)
    assert error < (checks.TOLERANCE / 2 if HAS_GPU else 1e-3)


def one_long_history(length, item_count, **settings):
    """A learner, and a batch whose only example is the last event of one user."""
    learner = Learner(TrainingSettings(dimensions=32, subset_size=0, **settings), FUSED)
    learner.describe([Item(n, "", tags=(str(n % 3),)) for n in range(item_count)])
    items = np.random.default_rng(0).integers(0, item_count, length)
    learner.remember(Events(np.zeros(length, np.int64), items, START + np.arange(length) * 60.0))
    (examples,) = schedule.stretches(np.array([length - 1]), length, 128)
    return learner, learner._batcher.batch(examples.plan().to(DEVICE), learner._generator), items


def test_a_history_past_every_limit_reads_as_with_the_plain_kernels():
    learner, batch, items = one_long_history(OWN_ITEMS + 300, 600)
    fused, plain = learner._kernels.read(batch), learner._plain.read(batch)
    counted = batch.subset.sampling_weights > 0
    own = fused.candidates.own_columns[: fused.candidates.own_counts[0]]
    assert sorted(batch.subset.items[own].tolist()) == sorted(
        {*items[-OWN_ITEMS - 1 :]} - {items[-1]}
    )
    torch.testing.assert_close(fused.pools, plain.pools, atol=TOLERANCE, rtol=TOLERANCE)
    torch.testing.assert_close(fused.negatives[counted], plain.negatives)
    torch.testing.assert_close(
        fused.trend[:, counted].float(), plain.trend, atol=1e-5, rtol=TOLERANCE
    )


def test_dropout_leaves_out_its_share_and_what_is_left_out_does_not_move():
    learner, batch, _ = one_long_history(200, 100)
    counted, table = batch.subset.sampling_weights > 0, learner.network.items
    reading, before = learner._kernels.read(batch, dropout=0.3), table.rows.clone()
    (reading.negatives.sum() + reading.pools.sum()).backward()
    reading.update(0.1, torch.ones((), device=DEVICE))
    dropped = reading.negatives[counted] == 0
    assert dropped.float().mean().item() == pytest.approx(0.3, abs=0.03)
    assert torch.equal((table.rows == before)[batch.subset.items[counted]], dropped)
    assert not torch.equal(
        learner._kernels.read(batch, dropout=0.3).negatives[counted] == 0, dropped
    )


def test_history_dropout_leaves_out_its_share_and_never_the_last_event():
    learner, batch, _ = one_long_history(300, 100)
    learner.network.items.rows.fill_(1)
    learner.network.attributes.rows.zero_()
    whole, thinned = (learner._kernels.read(batch, 0, share).pools[0, :, 0] for share in (0, 0.7))
    assert thinned[0] == whole[0]
    assert (thinned[-1] / whole[-1]).item() == pytest.approx(0.3, abs=0.12)


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.used = set()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.used.add(operation)
        return operation(*arguments, **options or {})


@pytest.mark.parametrize("tower", ["history", "user"])
def test_a_fused_step_has_fixed_shapes_and_reads_nothing_back(tower, monkeypatch):
    """Which a CUDA graph demands."""
    from triton.runtime.jit import KernelInterface

    def obstacles(backend):
        learner = Learner(TrainingSettings(dimensions=16, loss="exponential"), backend, tower=tower)
        learner.describe([Item(0, "", tags=("a",))])
        learner.remember(visits([(0,)], 30))
        plan = next(schedule.stretches(np.array([0]), 90, 128)).plan().to(DEVICE)
        with Operations() as operations:
            learner._train(plan)
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        from_the_host = torch.ops.aten.lift_fresh.default
        return [o for o in operations.used if waits & set(o.tags) or o is from_the_host]

    monkeypatch.setattr(KernelInterface, "__getitem__", lambda *_: lambda *_, **__: None)
    assert obstacles(FUSED) == []
    assert obstacles(Backend(DEVICE))


def test_every_kernel_compiles_for_hopper():
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    script = Path(__file__).with_name("compile_kernels.py")
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    on_tensor_cores = dict(line.split() for line in done.stdout.splitlines())
    assert len(on_tensor_cores) == 10
    assert on_tensor_cores["sum_rows"] == on_tensor_cores["sum_columns"] == "True"
