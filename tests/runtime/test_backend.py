"""How gemjax configures jax: devices, GPU memory and precision."""

import os
import subprocess
import sys

import pytest
from helpers import QUICK_OVERRIDES, TIMEOUT_SECONDS, assert_same_state, run_command

import gemjax
from gemjax.runtime import backend

TRAIN_AND_EVALUATE = """
import sys
import gemjax

directory, *overrides = sys.argv[1:]
run = gemjax.train(gemjax.load_config("dms", overrides), directory)
gemjax.evaluate(run, episodes=50)
"""


def test_gpu_memory_is_not_preallocated(monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE")
    backend.configure_jax()
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


@pytest.mark.long
@pytest.mark.parametrize("arguments", [["list", "tasks"], ["show", "general"]], ids=["list", "show"])
def test_command_without_computation_opens_no_accelerator(arguments):
    result = run_command(*arguments, env=os.environ | {"JAX_PLATFORMS": "absent"})  # opening it would be an error
    assert result.returncode == 0, result.stderr


@pytest.mark.long
def test_excessive_device_count_is_refused(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "JAX_NUM_CPU_DEVICES"}
    result = run_command("train", "dms", "devices=65536", "--out", tmp_path / "run", env=env)
    assert result.returncode == 2
    assert "devices: 65536 were asked for" in result.stderr


@pytest.mark.long
def test_double_precision_mode_does_not_change_run(reference_run, tmp_path):
    command = [sys.executable, "-c", TRAIN_AND_EVALUATE, tmp_path, *QUICK_OVERRIDES]
    subprocess.run(command, env=os.environ | {"JAX_ENABLE_X64": "1"}, check=True, timeout=TIMEOUT_SECONDS)
    assert_same_state(gemjax.load_run(tmp_path), reference_run)
