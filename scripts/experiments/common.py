"""Training and evaluation helpers for the experiments."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import gemjax
from gemjax.evaluation.intervals import compute_t_interval
from gemjax.runs.run import Run


def train_preset(runs_directory: Path, preset: str, *overrides: str) -> Run:
    """Return a trained run of a preset. A stored run with the same overrides is reused, or resumed if unfinished.

    Args:
        runs_directory: The directory of reusable runs.
        preset: The preset's name.
        *overrides: Settings in the form `key=value`.
    """
    run_name = "_".join([preset, *overrides]).replace("=", "-").replace("/", "-")
    return gemjax.train(gemjax.load_config(preset, overrides), runs_directory / run_name)


def train_sweep_winner(runs_directory: Path, sweep_name: str, agent_kind: str, *overrides: str) -> Run:
    """Run a sweep for one kind of agent, and train its best config on seeds from 0.

    Args:
        runs_directory: The directory of reusable runs.
        sweep_name: The name of a sweep preset.
        agent_kind: The value of `agent.kind`.
        *overrides: Settings for the final run, in the form `key=value`.

    Returns:
        The final run.

    Raises:
        RuntimeError: If every point of the sweep failed.
    """
    name = f"{sweep_name}_{agent_kind}"
    best_config = gemjax.sweep(sweep_name, f"agent.kind={agent_kind}", out=runs_directory / name).best
    if not best_config:
        raise RuntimeError(f"Every point of the sweep {sweep_name} failed with agent.kind={agent_kind}.")
    return gemjax.train(gemjax.load_config(best_config, "seed=0", overrides), runs_directory / f"{name}_best")


def get_steps_to_accuracy(run: Run, accuracy: float) -> np.ndarray:
    """Return the step `[M]` at which each member first reached an accuracy in training, or infinity if it never did.

    Args:
        run: A trained run.
        accuracy: The target, from 0 to 1.
    """
    return np.array([step or math.inf for step in run.steps_to("accuracy", accuracy)], float)


def evaluate_members(
    run: Run,
    metric: str,
    episode_count: int,
    lesions: Sequence[str] = (),
    overrides: Sequence[str] = (),
    memory_noise: float | None = None,
) -> np.ndarray:
    """Return each member's score `[M]` on new episodes.

    Args:
        run: A trained run.
        metric: The name of the score, such as `accuracy` or `return`.
        episode_count: The number of episodes for each member.
        lesions: The parts of the agent to disable.
        overrides: Settings for the evaluation, in the form `key=value`.
        memory_noise: The `noise` argument of `gemjax.evaluate`.
    """
    result = gemjax.evaluate(run, overrides, episodes=episode_count, lesions=lesions, noise=memory_noise)
    return np.array([member[metric] for member in result["members"]], float)


def compute_interval(samples: ArrayLike) -> tuple[float, float]:
    """Return the ends of the 95% t interval for a mean, or two NaNs if a sample is not finite.

    Args:
        samples: One number for each of at least two seeds.
    """
    estimate = compute_t_interval(samples)
    if estimate is None:
        return math.nan, math.nan
    return estimate["low"], estimate["high"]
