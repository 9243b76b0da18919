"""A command runs the code that is on the disk when it starts, whatever an earlier command compiled."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import QUICK_OVERRIDES, REPOSITORY_DIRECTORY, SUPPORT_DIRECTORY, TIMEOUT_SECONDS

pytestmark = pytest.mark.long

EPISODE_LENGTH = 5
PACKAGE_BONUS = 100

PLUGIN_TEMPLATE = """
import gymnax
from toy_tasks import Steady

class Edited(Steady):
    def step_env(self, key, state, action, params):
        observation, state, _, done, info = super().step_env(key, state, action, params)
        return observation, state, {reward}, done, info

gymnax.register("Edited-toy", Edited)
"""

PACKAGE_EDIT = f"""
from gemjax.tasks.adapters.task import Task

_step_environment = Task.step_environment

def _step_with_bonus(*arguments):
    state, outcome = _step_environment(*arguments)
    return state, outcome.replace(reward=outcome.reward + {PACKAGE_BONUS})

Task.step_environment = _step_with_bonus
"""

EDIT_AFTER_IMPORT = f"""
import gemjax.cli
import gemjax.tasks

with open(gemjax.tasks.__file__, "a") as file:
    file.write({PACKAGE_EDIT!r})
"""

# Runs each command of a JSON list through the entry point of `gemjax`.
RUN_COMMANDS = """
import json
import sys

import gemjax.cli

for arguments in json.loads(sys.argv[1]):
    sys.argv[1:] = arguments
    try:
        gemjax.cli.run_program()
    except SystemExit as exit:
        if exit.code:
            raise
"""


def install_package_and_plugin(directory):
    """Copy gemjax to `directory`, and declare the module `edited_plugin` there as an entry point."""
    for name in ("gemjax", "configs"):
        shutil.copytree(REPOSITORY_DIRECTORY / name, directory / name)
    metadata_directory = directory / "edited_plugin-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: edited_plugin\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("[gemjax.plugins]\nedited = edited_plugin\n")


def write_plugin(directory, reward):
    (directory / "edited_plugin.py").write_text(PLUGIN_TEMPLATE.format(reward=reward))


def train_and_evaluate(directory, run_name, preamble=""):
    """Return each command's mean return. They run in a new process, which first executes the code `preamble`."""
    commands = [
        ["train", "dms", *QUICK_OVERRIDES, "agent.kind=mlp", "task.id=Edited-toy", "--out", run_name],
        ["eval", run_name, "--episodes=4", "--json"],
    ]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(directory), str(SUPPORT_DIRECTORY)]),
        "JAX_COMPILATION_CACHE_DIR": str(directory / "cache"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    command = [sys.executable, "-c", preamble + RUN_COMMANDS, json.dumps(commands)]
    output = subprocess.check_output(command, cwd=directory, env=environment, text=True, timeout=TIMEOUT_SECONDS)
    _, evaluation_json = output.split("\n", 1)  # the first line is the run directory
    last_log_line = (directory / run_name / "metrics.jsonl").read_text().splitlines()[-1]
    return {"train": json.loads(last_log_line)["return"], "eval": json.loads(evaluation_json)["return"]["mean"]}


@pytest.fixture(scope="module")
def returns(tmp_path_factory):
    """The returns of three consecutive processes that share a compilation cache, with one edit between each two."""
    directory = tmp_path_factory.mktemp("installation")
    install_package_and_plugin(directory)
    write_plugin(directory, reward=1.0)
    returns = {"original": train_and_evaluate(directory, "original", preamble=EDIT_AFTER_IMPORT)}
    returns["edited package"] = train_and_evaluate(directory, "edited_package")
    write_plugin(directory, reward=-20.0)
    returns["edited plugin"] = train_and_evaluate(directory, "edited_plugin_run")
    return returns


@pytest.mark.parametrize("command", ["train", "eval"])
def test_command_ignores_edit_made_after_its_imports(returns, command):
    assert returns["original"][command] == EPISODE_LENGTH


@pytest.mark.parametrize("command", ["train", "eval"])
def test_command_runs_package_edit_made_during_previous_start_up(returns, command):
    assert returns["edited package"][command] == EPISODE_LENGTH * (1 + PACKAGE_BONUS)


@pytest.mark.parametrize("command", ["train", "eval"])
def test_command_runs_edited_entry_point_plugin(returns, command):
    assert returns["edited plugin"][command] == EPISODE_LENGTH * (-20 + PACKAGE_BONUS)
