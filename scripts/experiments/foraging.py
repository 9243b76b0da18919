"""Compare GEM with scripted players and tuned baselines on foraging in a box, in a water maze and in rooms.

Run the section `speed` on an idle machine.
"""

import functools
import itertools
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np
from jax import Array

import gemjax
from gemjax import spatial
from gemjax.runs.run import Run
from gemjax.runtime.types import PRNGKey, PyTree
from gemjax.runtime.xla_hints import compile_with_hints
from gemjax.tasks.adapters.factory import create_task
from gemjax.tasks.adapters.task import Task
from gemjax.tasks.foraging.players import IdealForager, NavigationGrid, ScriptedForager, Wanderer, play_episode
from scripts.experiments.common import evaluate_members, train_preset, train_sweep_winner
from scripts.harness import MEASURE_COLUMNS, Checks, run_sections
from scripts.result_records import Quantity, Row, Table

EPISODE_COUNT = 1000
POSITION_ERROR_STEPS = (50, 200, 2000)
IDEAL_PARAMETER_GRID = ([1.5, 3, 6], [8])
"""The candidate values of the last two constructor arguments of `IdealForager`."""
WANDERER_PARAMETER_GRID = ([1, 1.5, 2, 2.5, 2.9], [0, 0.05, 0.2], [0, 0.5, 0.9])
"""The candidate values of each constructor argument of `Wanderer`."""


def _score_best_player(
    task: Task, create_player: Callable[..., ScriptedForager], parameter_grid: Sequence[Sequence[float]]
) -> float:
    """Return the mean return of the best point of `parameter_grid`, on other episodes than those that selected it."""

    @compile_with_hints
    def compute_mean_return(parameters: Array, seed: int) -> Array:
        play = functools.partial(play_episode, task.env, task.params, create_player(*parameters))
        rewards = jax.lax.map(play, jax.random.split(jax.random.key(seed), EPISODE_COUNT), batch_size=50)
        return rewards.sum(1).mean()

    points = np.array(list(itertools.product(*parameter_grid)))
    best_point = max(points, key=lambda point: compute_mean_return(point, 0))
    return float(compute_mean_return(best_point, 1))


def _score_scripted_players(preset: str) -> tuple[float, float]:
    """Return the mean returns of the scripted planner and of the scripted memoryless player."""
    task = create_task(gemjax.load_config(preset).task)
    grid = NavigationGrid.from_env(task.env, task.params)
    create_planner = functools.partial(IdealForager, task.env, task.params, grid)
    planner_return = _score_best_player(task, create_planner, IDEAL_PARAMETER_GRID)
    return planner_return, _score_best_player(task, Wanderer, WANDERER_PARAMETER_GRID)


def _evaluate_returns(run: Run, *lesions: str) -> np.ndarray:
    return evaluate_members(run, "return", EPISODE_COUNT, lesions)


def _build_return_table(arena_label: str, returns_by_agent: dict[str, np.ndarray | float]) -> Table:
    """Return a table with one value for each scripted player, and a mean and interval for each trained agent."""
    rows: list[Row] = []
    for agent_label, returns in returns_by_agent.items():
        if np.ndim(returns):
            rows.append([arena_label, agent_label, Quantity.from_mean_and_interval(returns, 1)])
        else:
            rows.append([arena_label, agent_label, Quantity.from_values(returns, 1)])
    return Table(id="returns", columns=["Arena", "Agent", "Return"], rows=rows)


def _measure_position_error(run: Run, checks: Checks) -> Table:
    tracks = spatial.track(run, "task.steps=2000")
    if tracks.estimate is None:
        raise RuntimeError(f"The agent in {run.path} has no position estimate. It needs agent.space.enabled=true.")
    step_indices = np.array(POSITION_ERROR_STEPS) - 1

    def compute_errors_in_cm(estimate: np.ndarray) -> np.ndarray:
        return 100 * np.linalg.norm(estimate - tracks.position, axis=-1).mean(0)[step_indices]

    gem_errors = compute_errors_in_cm(tracks.estimate)
    odometry_errors = compute_errors_in_cm(tracks.odometry)
    checks.check_bound(
        "position error in cm at steps 50, 200 and 2,000: GEM's grows < 1.5 times, and odometry's > 3 times",
        f"GEM {Quantity.from_values(gem_errors, 1)}; odometry {Quantity.from_values(odometry_errors, 1)}",
        gem_errors[-1] < 1.5 * gem_errors[0] and odometry_errors[-1] > 3 * odometry_errors[0],
    )
    gem_label = "Box: GEM's position error, maximum of steps 50, 200 and 2,000 (cm)"
    rows: list[Row] = [[gem_label, Quantity.from_values(gem_errors.max(), 1)]]
    for step, error in zip(POSITION_ERROR_STEPS, odometry_errors, strict=True):
        rows.append([f"Box: error of the summed movements at step {step:,} (cm)", Quantity.from_values(error, 1)])
    return Table(id="navigation", columns=MEASURE_COLUMNS, rows=rows)


def _measure_box(runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "foraging", "seeds=5")
    gem_returns = _evaluate_returns(run)
    planner_return, wanderer_return = _score_scripted_players("foraging")
    gru_returns = _evaluate_returns(train_sweep_winner(runs_directory, "tune_foraging", "gru", "seeds=5"))
    mlp_returns = _evaluate_returns(train_sweep_winner(runs_directory, "tune_foraging", "mlp", "seeds=5"))

    memoryless_return = max(wanderer_return, mlp_returns.mean())
    is_seed_successful = (gem_returns >= 1.5 * memoryless_return) & (gem_returns >= 0.7 * planner_return)
    checks.check_bound(
        "box: GEM's return, >= 1.5 times the memoryless return and >= 70% of the planner's in 4 of 5 seeds",
        Quantity.from_values(gem_returns, 1),
        is_seed_successful.sum() >= 4,
    )
    checks.print_note("GEM's return relative to the planner's", f"{gem_returns.mean() / planner_return:.0%}")

    returns_by_agent: dict[str, np.ndarray | float] = {"Scripted planner": planner_return, "GEM": gem_returns}
    for lesion in ("goals", "graph", "landmarks", "messages", "location"):
        returns_by_agent[f"GEM, lesion `{lesion}`"] = _evaluate_returns(run, lesion)
    returns_by_agent["Tuned GRU"] = gru_returns
    returns_by_agent["Tuned memoryless agent"] = mlp_returns
    returns_by_agent["Scripted memoryless player"] = wanderer_return
    return [_build_return_table("Box", returns_by_agent), _measure_position_error(run, checks)]


def _measure_water_maze(runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "water_maze", "seeds=4")
    trips = [spatial.trips(spatial.track(run, episodes=500, member=member).reward) for member in range(4)]
    first_steps = np.array([trip["first"] for trip in trips])
    later_steps = np.array([trip["later"] for trip in trips])
    checks.check_bound(
        "water maze: later trips take at most half the steps of the first",
        f"{Quantity.from_values(later_steps, 1)} against {Quantity.from_values(first_steps, 1)}",
        (later_steps <= first_steps / 2).all(),
    )
    trip_rows: list[Row] = [
        ["Water maze: steps of the first trip to the goal", Quantity.from_range(first_steps)],
        ["Water maze: steps of each later trip", Quantity.from_range(later_steps, 1)],
    ]
    planner_return, wanderer_return = _score_scripted_players("water_maze")
    return_table = _build_return_table(
        "Water maze",
        {
            "Scripted planner": planner_return,
            "GEM": _evaluate_returns(run),
            "Scripted memoryless player": wanderer_return,
        },
    )
    return [return_table, Table(id="navigation", columns=MEASURE_COLUMNS, rows=trip_rows)]


def _measure_rooms(runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "rooms", "seeds=4")
    gem_returns = _evaluate_returns(run)
    ablated_returns = _evaluate_returns(
        train_preset(runs_directory, "rooms", "seeds=4", "agent.space.graph.enabled=false")
    )
    checks.check_bound(
        "rooms: every seed with the graph has a higher return than every seed trained without it",
        f"{Quantity.from_values(gem_returns, 1)} against {Quantity.from_values(ablated_returns, 1)}",
        gem_returns.min() > ablated_returns.max(),
    )
    planner_return, wanderer_return = _score_scripted_players("rooms")
    returns_by_agent: dict[str, np.ndarray | float] = {
        "Scripted planner": planner_return,
        "GEM": gem_returns,
        "GEM, lesion `messages`": _evaluate_returns(run, "messages"),
        "GEM trained without its graph and the graph's bonus": ablated_returns,
        "Scripted memoryless player": wanderer_return,
    }
    return [_build_return_table("Rooms", returns_by_agent)]


def _measure_without_cells(runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "foraging", "seeds=2", "agent.space.cells=off")
    label = "GEM with the location RNN instead of spatial cells, 2 seeds"
    row: Row = ["Box", label, Quantity.from_values(_evaluate_returns(run), 1)]
    return [Table(id="returns", columns=["Arena", "Agent", "Return"], rows=[row])]


def _measure_environment_rate(envs_per_device: int = 256, step_count: int = 2000) -> float:
    """Return the steps per second of the foraging environment alone, with random actions."""
    task = create_task(gemjax.load_config("foraging").task)

    def run_step(state: PyTree, inputs: tuple[PRNGKey, Array]) -> tuple[PyTree, Array]:
        key, action_index = inputs
        state, outcome = task.step_environment(key, state, jax.nn.one_hot(action_index, task.spec.action_size))
        # The sum depends on the observation, so the compiler cannot eliminate its computation.
        return state, outcome.observation.sum() + outcome.reward

    def run_random_walk(key: PRNGKey) -> Array:
        action_indices = jax.random.randint(key, (step_count,), 0, task.spec.action_size)
        state, _ = task.reset_environment(key)
        _, sums = jax.lax.scan(run_step, state, (jax.random.split(key, step_count), action_indices))
        return sums.sum()

    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), ("envs",)), jax.P("envs"))
    keys = jax.random.split(jax.random.key(0), envs_per_device * jax.device_count())
    run_walks = compile_with_hints(jax.vmap(run_random_walk), is_fully_optimised=True)
    durations = []
    for _ in range(4):
        start_time = time.monotonic()
        run_walks(jax.device_put(keys, sharding)).block_until_ready()
        durations.append(time.monotonic() - start_time)
    return len(keys) * step_count / float(np.median(durations[1:]))  # the first call compiles


def _check_speed(runs_directory: Path, checks: Checks) -> list[Table]:
    rate = _measure_environment_rate()
    checks.check_bound("steps/s of the environment alone, >= 1,000,000", f"{rate:,.0f}", rate >= 1e6)
    seconds = train_preset(runs_directory, "foraging").metrics[-1]["seconds"]
    checks.check_bound("seconds to train one seed of the preset foraging, < 600", f"{seconds:.0f}", seconds < 600)
    return []


SECTIONS = {
    "box": _measure_box,
    "water_maze": _measure_water_maze,
    "rooms": _measure_rooms,
    "cells": _measure_without_cells,
    "speed": _check_speed,
}

if __name__ == "__main__":
    run_sections("foraging", __doc__, SECTIONS)
