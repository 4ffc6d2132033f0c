"""RecTools' SASRec for `racing.py`. It needs NumPy 1, so it runs in an environment of its own.

Reads the training events and each user's history from a file, and prints after each epoch the
seconds spent in training, and NDCG@10 on the targets.
"""

import sys
import time

import numpy as np
import pandas as pd
import torch
from pytorch_lightning import Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel

PATIENCE_EPOCHS = 3
# Chosen for speed. With its default full softmax, an epoch of even this small model takes 110 s.
SETTINGS = {"n_factors": 64, "n_heads": 2, "session_max_len": 12, "dropout_rate": 0.3, "lr": 0.006}
SETTINGS |= {"loss": "sampled_softmax", "n_negatives": 128}


def dataset(users: np.ndarray, items: np.ndarray) -> Dataset:
    times = pd.to_datetime(np.arange(len(users)), unit="s")
    frame = pd.DataFrame({"user_id": users, "item_id": items, "weight": 1, "datetime": times})
    return Dataset.construct(frame)


def quiet_trainer() -> Trainer:
    shown = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    return Trainer(**dict.fromkeys(shown, False))


def main(path: str, threads: int) -> None:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    data, model = np.load(path), SASRecModel(**SETTINGS, get_trainer_func=quiet_trainer)
    training = dataset(data["users"], data["items"])
    histories = dataset(data["history_users"], data["history_items"])
    targets = pd.DataFrame({"user_id": data["tested"], "item_id": data["targets"]})
    seconds, results = 0.0, []
    while not results or len(results) - 1 - np.argmax(results) < PATIENCE_EPOCHS:
        started = time.perf_counter()
        model.fit_partial(training, 1, 1)
        seconds += time.perf_counter() - started
        lists = model.recommend(
            data["tested"], histories, 10, True, on_unsupported_targets="ignore"
        )
        results.append((1 / np.log2(1 + lists.merge(targets)["rank"])).sum() / len(targets))
        print(seconds, results[-1], flush=True)
        print(f"SASRec: {results[-1]:.4f} after {seconds:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
