"""Train a tiny run in the current format, and store it with the references that `stored_runs` describes.

    python tests/support/store_run.py tests/stored/format-N/NAME CONFIG [key=value ...]

The tests find the new run themselves. If its static settings equal those of another stored run, they share a program.
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import jax
import numpy as np
from helpers import train_quietly
from stored_runs import PERCEPT_FIELD_NAMES, compute_agent_outputs, create_last_member_runner, resume_and_log_updates

import gemjax
from gemjax.evaluation.episodes import collect_transitions

TINY_OVERRIDES = {
    "devices": 1,
    "agent.width": 4,
    "train.num_envs": 4,
    "train.rollout": 8,
    "train.minibatches": 2,
    "train.steps": 960,
}
REFERENCE_STEP_COUNT = 24
REFERENCE_ENV_COUNT = 3


def store_agent_outputs(run):
    """Write `NAME.npz`: the percepts of a short rollout, a key for each, and the agent's outputs on them."""
    runner = create_last_member_runner(run)
    keys = jax.random.split(jax.random.key(1), (REFERENCE_STEP_COUNT + 1, REFERENCE_ENV_COUNT))

    @jax.jit
    def collect_percepts(env_keys):
        _, transitions = collect_transitions(runner, env_keys, REFERENCE_STEP_COUNT)
        return transitions.percept

    percepts = collect_percepts(keys[0])
    inputs = {name: np.asarray(getattr(percepts, name)) for name in PERCEPT_FIELD_NAMES}
    inputs["keys"] = np.asarray(jax.random.key_data(keys[1:]))
    np.savez_compressed(f"{run.path}.npz", **inputs, **compute_agent_outputs(run, inputs))


def store_expected_log(run):
    """Write `NAME.json`: the lines that a copy of the run logs when it is resumed."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        run_copy = shutil.copytree(run.path, Path(temporary_directory, "run"))
        lines = resume_and_log_updates(run_copy)
    Path(f"{run.path}.json").write_text(json.dumps(lines, indent=1) + "\n", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run_directory", type=Path, help="the directory to create")
    parser.add_argument("config", help="a preset or a YAML file")
    parser.add_argument("overrides", nargs="*", help="settings as key=value")
    arguments = parser.parse_args()
    if arguments.run_directory.exists():
        parser.error(f"{arguments.run_directory} exists, and a stored run must never be regenerated.")

    config = gemjax.load_config(arguments.config, TINY_OVERRIDES, arguments.overrides)
    run = train_quietly(config, arguments.run_directory)
    store_agent_outputs(run)
    store_expected_log(run)


if __name__ == "__main__":
    main()
