"""A long run of the tests' fault injector."""

import argparse
import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
from faults import run_faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--long-history", type=int, default=100_000)
    options, started = parser.parse_args(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(log := io.StringIO()):
        outcome = run_faults(Path(folder), options.faults, options.seed, options.long_history)
    for fault, count in sorted(outcome.faults.items()):
        print(f"| {fault} | {count} |")
    print(*(f"{name}: {count:,}" for name, count in sorted(outcome.tally.items())), sep="\n")
    print(f"{len(outcome.violations)} violations in {time.monotonic() - started:.0f} s")
    print(log.getvalue().count("Not published"), "models or indexes were refused")
    if outcome.violations or "Traceback" in log.getvalue():
        sys.exit("\n".join([log.getvalue(), *outcome.violations]))


if __name__ == "__main__":
    main()
