"""Check that `run.policy()` in a plain Python loop scores like `gemjax eval`, and that an exported policy agrees."""

import json
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jax
import numpy as np

import gemjax
from gemjax.runs.run import Run
from gemjax.runtime.types import JSONValue
from scripts.experiments.common import train_preset
from scripts.harness import MEASURE_COLUMNS, Checks, run_experiment
from scripts.result_records import Quantity, Row, Table

RUNS = {
    "GEM on DMS, 131,072 steps": (("dms", "train.steps=131072"), 3),
    "GRU on DMS, 1M steps": (("dms_gru", "train.steps=1e6", "train.normalise=true"), 3),
    "GEM on Pendulum": (("gymnax", "task.id=Pendulum-v1"), 0),
    "GRU on Pendulum": (("gymnax", "task.id=Pendulum-v1", "agent.kind=gru"), 0),
}
"""For each row of the table: the preset with its overrides, and the number of decimal places to display."""

# The loop plays five times as many episodes, so that its own sampling error is small beside the evaluation's interval.
EVALUATION_EPISODE_COUNT = 400
LOOP_EPISODE_COUNT = 2000
EXPORT_EPISODE_COUNT = 20
FIRST_ENV_SEED = 10**6

REPLAY_PROGRAM = """
import json
import sys

sys.modules.update(dict.fromkeys(["gemjax", "flax", "gymnax", "optax"]))  # importing any of these now fails

import jax
import numpy as np

with open(sys.argv[1], "rb") as file:
    policy = jax.export.deserialize(bytearray(file.read()))
(_, _, observation_types, _), _ = policy.in_tree.unflatten(policy.in_avals)
for seed, inputs in enumerate(json.load(sys.stdin)):
    state = np.zeros(policy.in_avals[1].shape, np.uint32)
    actions = []
    for observation, reward in inputs:
        observation = jax.tree.map(lambda aval, leaf: np.array(leaf, aval.dtype), observation_types, observation)
        action, state = policy.call(jax.random.key(seed), state, observation, reward)
        actions.append(action.tolist())
    print(actions)
"""


@dataclass
class Episode:
    """One episode of a policy, as plain Python values.

    Attributes:
        inputs: The observation and the previous reward on each step.
        actions: The action on each step.
        total_reward: The episode's return.
    """

    inputs: list[tuple[JSONValue, float]] = field(default_factory=list)
    actions: list[JSONValue] = field(default_factory=list)
    total_reward: float = 0.0


def play_episodes(run: Run, episode_count: int) -> list[Episode]:
    """Return episodes of the run's policy, played in a plain Python loop.

    Args:
        run: A trained run of a gymnax task.
        episode_count: The number of episodes. In each one, the policy's seed is the episode's index.
    """
    policy = run.policy()
    env = run.initialiser.task.env
    params = run.initialiser.task.params
    step_env = jax.jit(env.step)
    split_key = jax.jit(lambda key: tuple(jax.random.split(key)))

    def play_episode(index: int) -> Episode:
        env_key = jax.random.key(FIRST_ENV_SEED + index)
        policy_state = policy.reset(jax.random.key(index))
        observation, env_state = env.reset(env_key, params)
        episode = Episode()
        reward = 0.0
        is_done = False
        while not is_done:
            action, policy_state = policy(policy_state, observation, reward)
            episode.inputs.append((jax.tree.map(lambda leaf: leaf.tolist(), observation), float(reward)))
            episode.actions.append(action.tolist())
            env_key, step_key = split_key(env_key)
            observation, env_state, reward, terminated, truncated, _ = step_env(step_key, env_state, action, params)
            episode.total_reward += float(reward)
            is_done = bool(terminated) or bool(truncated)
        return episode

    return [play_episode(index) for index in range(episode_count)]


def replay_exported_policy(export_path: Path, episodes: Sequence[Episode]) -> list[list[JSONValue]]:
    """Return an exported policy's actions for the inputs of each episode, from a process that cannot import gemjax.

    Args:
        export_path: The file that `Run.export` wrote.
        episodes: The first episodes that `play_episodes` returned, in order, so that the policy's seeds match.
    """
    inputs = json.dumps([episode.inputs for episode in episodes])
    command = [sys.executable, "-c", REPLAY_PROGRAM, str(export_path)]
    process = subprocess.run(command, input=inputs, text=True, stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in process.stdout.splitlines()]


def _compute_export_error(run: Run, episodes: Sequence[Episode]) -> float:
    """Return the largest absolute difference between the actions of `episodes` and those of the exported policy."""
    exported_actions = replay_exported_policy(run.export(run.path / "policy.jax"), episodes)
    errors = []
    for episode, actions in zip(episodes, exported_actions, strict=True):
        errors.append(np.abs(np.subtract(episode.actions, actions)).max())
    return float(np.max(errors))


def measure_policies(runs_directory: Path, checks: Checks) -> list[Table]:
    """Return the tables that compare a plain loop and an exported policy with `gemjax eval`.

    Args:
        runs_directory: The directory of reusable runs.
        checks: Receives the bounds.
    """
    rows: list[Row] = []
    export_errors = []
    for label, (arguments, digits) in RUNS.items():
        run = train_preset(runs_directory, *arguments)
        score = gemjax.evaluate(run, episodes=EVALUATION_EPISODE_COUNT)["return"]
        episodes = play_episodes(run, LOOP_EPISODE_COUNT)
        mean_return = np.mean([episode.total_reward for episode in episodes])
        loop_return = Quantity.from_values(mean_return, digits)
        evaluation_return = Quantity(values=(score["mean"],), interval=(score["low"], score["high"]), digits=digits)
        checks.check_bound(
            f"{label}: the loop's return is within the evaluation's interval",
            f"{loop_return} and {evaluation_return}",
            score["low"] <= mean_return <= score["high"],
        )
        rows.append([label, loop_return, evaluation_return])

        error = _compute_export_error(run, episodes[:EXPORT_EPISODE_COUNT])
        checks.check_bound(f"{label}: error of the exported policy's actions, <= 1e-5", f"{error:.1e}", error <= 1e-5)
        export_errors.append(error)

    max_error = Quantity.from_values(np.max(export_errors), is_scientific=True)
    return [
        Table(id="returns", columns=["Run", "Python loop", "`gemjax eval`"], rows=rows),
        Table(id="export", columns=MEASURE_COLUMNS, rows=[["Largest difference between actions", max_error]]),
    ]


if __name__ == "__main__":
    run_experiment("policy", __doc__, measure_policies)
