import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

DEPLOY = Path(__file__).parents[1] / "deploy"


@pytest.mark.skipif(not shutil.which("promtool"), reason="Prometheus is not on the PATH")
def test_an_alert_fires_when_no_replica_is_left():
    command = ["promtool", "test", "rules", "alerts.test.yml"]
    done = subprocess.run(command, cwd=DEPLOY / "prometheus", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_trainer_rolls_without_a_second_gpu():
    deployment = yaml.safe_load((DEPLOY / "kubernetes/trainer.yaml").read_text())
    assert deployment["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}
