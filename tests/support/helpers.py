"""Paths, small configs and assertions that many tests use. Importing this module does not import jax."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import gemjax

SUPPORT_DIRECTORY = Path(__file__).parent
STORED_DIRECTORY = SUPPORT_DIRECTORY.with_name("stored")
REPOSITORY_DIRECTORY = SUPPORT_DIRECTORY.parents[1]
TOY_TASKS_PLUGIN = SUPPORT_DIRECTORY / "toy_tasks.py"
EXAMPLE_PLUGINS = [
    REPOSITORY_DIRECTORY / "docs" / "examples" / "faculty.py",
    REPOSITORY_DIRECTORY / "docs" / "examples" / "memory.py",
    SUPPORT_DIRECTORY / "toy_cell.py",
]

SMALL_OVERRIDES = ["train.num_envs=8", "train.rollout=16", "train.minibatches=2", "train.epochs=1", "agent.width=8"]
STEPS_PER_UPDATE = 128  # with SMALL_OVERRIDES
QUICK_OVERRIDES = [
    *SMALL_OVERRIDES,
    "agent.kind=gru",
    "devices=1",
    f"train.steps={6 * STEPS_PER_UPDATE}",
    f"train.log_every={2 * STEPS_PER_UPDATE}",
]
CHECKPOINT_OVERRIDE = f"train.checkpoint_every={2 * STEPS_PER_UPDATE}"
TIMEOUT_SECONDS = 300


def load_quick_config(*overrides):
    """Return the config of a small GRU that trains on DMS for six updates."""
    return gemjax.load_config("dms", QUICK_OVERRIDES, overrides, plugins=[TOY_TASKS_PLUGIN])


def train_quietly(config, directory):
    return gemjax.train(config, directory, progress=False)


def build_command(*arguments):
    return [sys.executable, "-m", "gemjax", *map(str, arguments)]


def run_command(*arguments, **options):
    """Run `gemjax` in a new process, and capture its output."""
    return subprocess.run(build_command(*arguments), capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options)


def wait_until(condition, *processes):
    """Block until `condition()` is true. Fail on a timeout, or if one of `processes` exits first."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        assert all(process.poll() is None for process in processes)
        time.sleep(0.005)


def drop_timings(log_lines):
    return [{key: value for key, value in line.items() if key != "seconds"} for line in log_lines]


def build_faculty_inputs(percept, spec):
    from gemjax.agents import Inputs

    observation = percept.observation
    fovea = observation[:, spec.fovea]
    periphery = observation[:, spec.periphery]
    return Inputs(observation, fovea, periphery, percept.last_action, percept.last_reward, percept.first)


def assert_same_state(run, expected_run):
    """Assert that the latest checkpoints of two runs hold identical arrays."""
    arrays = run.checkpoint().arrays
    expected_arrays = expected_run.checkpoint().arrays
    assert arrays.keys() == expected_arrays.keys()
    for name in arrays:
        np.testing.assert_array_equal(arrays[name], expected_arrays[name], err_msg=name)
