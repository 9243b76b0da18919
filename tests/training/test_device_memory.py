"""The memory that each device holds while a run starts, trains, saves and resumes."""

import json
import os
import subprocess
import sys

import pytest
from helpers import SUPPORT_DIRECTORY, TIMEOUT_SECONDS

pytestmark = [pytest.mark.cpu, pytest.mark.long]


@pytest.fixture(scope="module")
def peak_ratios(tmp_path_factory):
    """The output of `measure_device_memory.py`, whose process has 8 devices and no other test's arrays."""
    command = [sys.executable, SUPPORT_DIRECTORY / "measure_device_memory.py", tmp_path_factory.mktemp("runs")]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "8"}
    return json.loads(subprocess.check_output(command, env=environment, timeout=TIMEOUT_SECONDS))


@pytest.mark.parametrize("stage", ["start", "resume"])
@pytest.mark.parametrize("split_axis", ["members", "envs"])
def test_device_holds_little_more_than_its_shard(peak_ratios, split_axis, stage):
    assert 1 <= peak_ratios[split_axis][stage] <= 1.5
