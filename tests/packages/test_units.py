"""The units, as systemd rates them."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.packages

UNITS = Path(__file__).parents[2] / "systemd"


@pytest.mark.parametrize("name", ["sentinel-agent", "sentinel-agent-enroll", "sentinel-aggregator"])
def test_exposure_is_3_or_less(name):
    line = ["systemd-analyze", "security", "--offline=true", "--threshold=30", UNITS / f"{name}.service"]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
