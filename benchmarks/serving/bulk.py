"""Checking, importing, exporting, backing up and restoring events, each through its command."""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.common import release, shops
from benchmarks.common.generated import USER_EVENTS, generated
from benchmarks.serving.ingest import new_batches, untrained, xadd_rate
from benchmarks.serving.lone import seconds

ITEMS = 20_000
BASELINES = {"dry run": "pyarrow", "import": "XADD"}  # The others have the release.


def write_log(path: Path, count: int) -> None:
    """In order of time, as a shop would export it."""
    events = generated(ITEMS, count // USER_EVENTS).events
    users = np.char.add("user-", events.users.astype(str))
    items = np.char.add("item-", events.items.astype(str))
    csv.write_csv(pa.table({"user_id": users, "item_id": items, "time": events.times}), path)


def commands(file: Path, *tiderank: object) -> dict[str, float]:
    """The seconds of each, with its start, and with the trainer paused."""
    with tempfile.TemporaryDirectory() as folder:
        backup, taken = Path(folder, "backup.gz"), {}

        def run(server: shops.Server, *words: object) -> None:
            arguments = *words, "--server", server.address
            taken[words[0]] = seconds(lambda: shops.run(*arguments, tiderank=tiderank))

        with untrained(*tiderank) as (server, _):
            run(server, "import", "events", file)
            run(server, "export", "events", Path(folder, "events.jsonl"))
            run(server, "backup", backup)
        with untrained(*tiderank) as (server, _):
            run(server, "restore", backup)
    return taken


def dry_run(file: Path) -> tuple[float, float]:
    """Ours and pyarrow's plain read, both without the start of a process."""
    start = file.with_name("start.csv")
    with file.open() as lines:
        start.write_text(next(lines) + next(lines))
    whole, bare = (
        seconds(shops.run, "import", "events", own, "--dry-run") for own in (file, start)
    )
    return whole - bare, seconds(csv.read_csv, file)


def plot(ratios: dict[str, float], path: Path) -> None:
    figure, axes = plt.subplots(figsize=(6.4, 2.4), layout="tight")
    axes.bar_label(axes.barh([*ratios], [*ratios.values()]), fmt="%.2f", padding=3)
    axes.axvline(1, color="grey", linestyle=":")
    axes.set(xscale="log", xlabel="times as fast", xlim=(0.1, 20))
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="without release 0.1.0")
    parser.add_argument("--plot", type=Path)
    options, pairs = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        release.unpack(Path(scratch))
        write_log(file := Path(scratch, "events.csv"), options.events)
        for _ in range(options.rounds):
            pairs["dry run"].append(dry_run(file))
            with untrained() as (_, client):
                rate = xadd_rate(client, new_batches(np.random.default_rng(0)))
            ours, theirs = commands(file, shops.TIDERANK), defaultdict(lambda: np.nan)
            if not options.alone:
                theirs = commands(file, "env", f"PYTHONPATH={scratch}", shops.TIDERANK)
            theirs["import"] = options.events / rate
            for name, own in ours.items():
                pairs[name].append((own, theirs[name]))
    print(f"| {options.events:,} events | seconds | the baseline's | times as fast |")
    ratios = {}
    for name, rounds in pairs.items():
        ours, theirs = np.array(rounds).T
        label = f"{name}, against {BASELINES.get(name, '0.1.0')}"
        ratios[label] = np.median(theirs / ours)
        cells = np.median(ours), np.median(theirs), ratios[label]
        print(f"| {label} | {' | '.join(f'{cell:.2f}' for cell in cells)} |")
    if options.plot:
        plot(ratios, options.plot)


if __name__ == "__main__":
    main()
