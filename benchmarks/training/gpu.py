"""The GPU trainer against PyTorch's own kernels, and its quality. Needs neither Redis nor FAISS."""

import argparse
import time

import torch
import triton

from benchmarks.common import datasets
from benchmarks.training import gpu_loss, gpu_step
from tiderank.core.events import Events
from tiderank.evaluation.model import Tiderank
from tiderank.evaluation.scoring import score
from tiderank.evaluation.summary import figures
from tiderank.training.settings import TrainingSettings

GOWALLA_PASSES = (1, 2, 7)


class Timed(Tiderank):
    def fit(self, events: Events, item_count: int) -> None:
        started = time.perf_counter()
        super().fit(events, item_count)
        self.seconds = time.perf_counter() - started


def report_quality() -> None:
    print("\n| data | quality | seconds to fit |")
    for name in ("beauty", "movietweetings", "online-retail"):
        split = datasets.split(name)
        method = Timed(TrainingSettings(device="cuda"), split.log)
        ndcg = figures(score(method, split, 10))["ndcg"]
        print(f"| {name} | NDCG@10 {ndcg} | {method.seconds:.1f} |", flush=True)
    split = datasets.split("gowalla")
    for passes in GOWALLA_PASSES:
        settings = TrainingSettings(device="cuda", **datasets.GOWALLA | {"max_passes": passes})
        recall = figures(score(method := Timed(settings, split.log, "user"), split, 20))["recall"]
        print(
            f"| gowalla, {passes} passes | Recall@20 {recall} | {method.seconds:.1f} |", flush=True
        )


PARTS = {
    "accuracy": gpu_loss.report_accuracy,
    "loss": gpu_loss.report_speed,
    "step": gpu_step.report_steps,
    "stream": gpu_step.report_stream,
    "quality": report_quality,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=PARTS, choices=PARTS)
    parts = parser.parse_args().parts
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, Triton {triton.__version__}")
    torch.set_float32_matmul_precision("high")  # As in the trainer, and for every contender.
    for part in parts:
        PARTS[part]()


if __name__ == "__main__":
    main()
