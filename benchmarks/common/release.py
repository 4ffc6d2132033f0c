"""Release 0.1.0, taken from git's history, for the benchmarks that compare with it."""

import subprocess
from pathlib import Path

RELEASE = "fea8421"
ROOT = Path(__file__).parents[2]


def unpack(folder: Path) -> None:
    """With the folder on PYTHONPATH, `tiderank` is then that release."""
    command = ["git", "archive", "--prefix=tiderank/", RELEASE]
    archive = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
