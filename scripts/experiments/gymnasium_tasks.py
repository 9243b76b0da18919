"""Check that Gymnasium tasks train unmodified, resume after a kill, and train faster than in sb3-contrib.

This needs the extra `popgym` and the package minigrid. The section `speed` installs sb3-contrib in a separate virtual
environment, which uses the network.
"""

import json
import multiprocessing
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from gymnasium.vector.utils import batch_space

import gemjax
from gemjax.runtime.resources import count_usable_cores
from gemjax.sweeps.plan import load_plan
from gemjax.tasks.adapters.factory import create_task
from scripts.benchmarks.command_timing import GEMJAX_COMMAND, time_training
from scripts.benchmarks.peer_environments import create_peer_command
from scripts.harness import MEASURE_COLUMNS, Checks, run_sections
from scripts.result_records import Quantity, Row, Table

PLUGINS = ["popgym", "minigrid"]
OTHER_ENV_IDS = (
    "CartPole-v1",
    "Acrobot-v1",
    "MountainCar-v0",
    "MountainCarContinuous-v0",
    "Pendulum-v1",
    "Blackjack-v1",
    "CliffWalking-v1",
    "FrozenLake-v1",
    "FrozenLake8x8-v1",
    "Taxi-v4",
    "MiniGrid-MemoryS7-v0",
)
GRU_ARGUMENTS = ("agent.kind=gru", "--plugin", "popgym")
TIMING_OVERRIDES = ("train.steps=102400", "train.log_every=4096")
SB3_REQUIREMENTS = ("sb3-contrib==2.9.2", "popgym")
MAX_TASKS_PER_WORKER = 13


def _list_popgym_task_ids() -> list[str]:
    return [str(task_id) for task_id in load_plan("popgym", plugins=PLUGINS).space["task.id"].values]


def _train_briefly(task_id: str) -> tuple[float, int]:
    """Return GEM's return after two updates, and the number of evaluation episodes that were cut off."""
    config = gemjax.load_config("gymnax", {"task.id": task_id, "train.steps": 4096, "devices": 1}, plugins=PLUGINS)
    with tempfile.TemporaryDirectory() as run_directory:
        run = gemjax.train(config, run_directory, progress=False)
        [member] = gemjax.evaluate(run, episodes=20)["members"]
    return member["return"], member["cut_off"]


def _measure_coverage(runs_directory: Path, checks: Checks) -> list[Table]:
    task_ids = _list_popgym_task_ids() + [f"gymnasium/{env_id}" for env_id in OTHER_ENV_IDS]
    context = multiprocessing.get_context("spawn")
    working_count = 0
    with ProcessPoolExecutor(count_usable_cores(), context, max_tasks_per_child=MAX_TASKS_PER_WORKER) as pool:
        for task_id, (score, cut_off_count) in zip(task_ids, pool.map(_train_briefly, task_ids), strict=True):
            is_finite = np.isfinite(score)
            measured = f"return {score:.3g}; {cut_off_count} episodes cut off"
            checks.check_bound(f"{task_id} trains and evaluates", measured, is_finite)
            working_count += int(is_finite)
    rows: list[Row] = [
        ["Gymnasium tasks tried", Quantity.from_values(len(task_ids))],
        ["Gymnasium tasks that train and evaluate", Quantity.from_values(working_count)],
    ]
    return [Table(id="coverage", columns=MEASURE_COLUMNS, rows=rows)]


def _read_saved_step(run_directory: Path) -> int:
    """Return the step in the run's `run.json`, or 0 if that file does not exist yet."""
    info_path = run_directory / "run.json"
    return json.loads(info_path.read_bytes())["step"] if info_path.exists() else 0


def _check_resume_after_kill(runs_directory: Path, checks: Checks) -> list[Table]:
    overrides = ["task.id=gymnasium/popgym-MineSweeperEasy-v0", "train.steps=4e5", "train.checkpoint_every=32768"]
    command = [*GEMJAX_COMMAND, "train", "popgym", *overrides, *GRU_ARGUMENTS, "--out"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        reference_directory = Path(temporary_directory, "reference")
        killed_directory = Path(temporary_directory, "killed")
        for kill_step in (60_000, 200_000):
            with subprocess.Popen([*command, killed_directory], stderr=subprocess.DEVNULL) as process:
                while process.poll() is None and _read_saved_step(killed_directory) <= kill_step:
                    time.sleep(0.3)
                process.kill()
            checks.check_bound("the run was killed", f"after step {kill_step:,}", process.returncode < 0)
        for run_directory in (killed_directory, reference_directory):
            subprocess.run([*command, run_directory], capture_output=True, check=True)
        expected = gemjax.load_run(reference_directory, PLUGINS).checkpoint().arrays
        actual = gemjax.load_run(killed_directory, PLUGINS).checkpoint().arrays
    equal_count = sum(np.array_equal(expected[name], actual[name]) for name in expected)
    checks.check_bound(
        "checkpoint arrays equal to an uninterrupted run's",
        f"{equal_count} of {len(expected)}",
        equal_count == len(expected),
    )
    return []


def _measure_environment_rate(task_id: str, env_count: int = 128, step_count: int = 200) -> float:
    """Return the steps per second of the environments alone, on gemjax's worker processes, with random actions."""
    env = create_task(gemjax.load_config("popgym", {"task.id": task_id}, plugins=PLUGINS).task).env
    pool_id = env.pools.open_pool(env_count)
    seeds = np.arange(env_count)
    action_space = batch_space(env.gymnasium_action_space, env_count)
    actions = [action_space.sample() for _ in range(step_count)]
    env.pools.call_method(pool_id, "reset_environments", seeds)
    start_time = time.monotonic()
    for action in actions:
        env.pools.call_method(pool_id, "step_environments", action, seeds)
    rate = step_count * env_count / (time.monotonic() - start_time)
    env.close_pools()
    return rate


def _measure_sb3_rate(runs_directory: Path, task_id: str) -> float:
    # The environment does not depend on gemjax's version, so it is outside the versioned runs_directory.
    command = create_peer_command(runs_directory.parent / "sb3", SB3_REQUIREMENTS, "sb3_peer.py")
    env_id = task_id.removeprefix("gymnasium/")
    return float(subprocess.run([*command, env_id], stdout=subprocess.PIPE, check=True).stdout)


def _measure_gemjax_rate(runs_directory: Path, task_id: str) -> float:
    arguments = ["popgym", f"task.id={task_id}", *TIMING_OVERRIDES, *GRU_ARGUMENTS]
    with tempfile.TemporaryDirectory() as run_directory:
        return time_training(runs_directory / "cache", Path(run_directory), *arguments).steps_per_second


def _summarise_tasks(label: str, values: list[float], digits: int) -> Row:
    statistics = (np.min(values), np.median(values), np.max(values))
    return [label, *(Quantity.from_values(statistic, digits) for statistic in statistics)]


def _measure_speed(runs_directory: Path, checks: Checks) -> list[Table]:
    rates_in_thousands = []
    speedups = []
    environment_percentages = []
    for task_id in _list_popgym_task_ids():
        if "Easy" not in task_id:
            continue
        sb3_rate = _measure_sb3_rate(runs_directory, task_id)
        gemjax_rate = _measure_gemjax_rate(runs_directory, task_id)
        environment_rate = _measure_environment_rate(task_id)
        checks.check_bound(
            f"{task_id}: steps/s, >= 3 times RecurrentPPO's",
            f"{gemjax_rate:,.0f} against {sb3_rate:,.0f}; the environments alone reach {environment_rate:,.0f}",
            gemjax_rate >= 3 * sb3_rate,
        )
        rates_in_thousands.append(gemjax_rate / 1000)
        speedups.append(gemjax_rate / sb3_rate)
        environment_percentages.append(100 * gemjax_rate / environment_rate)
    rows = [
        _summarise_tasks("Thousands of steps/s", rates_in_thousands, digits=0),
        _summarise_tasks("Ratio to RecurrentPPO's rate", speedups, digits=1),
        _summarise_tasks("Percentage of the rate of the environments alone", environment_percentages, digits=0),
    ]
    return [Table(id="speed", columns=["gemjax's GRU", "Minimum", "Median", "Maximum"], rows=rows)]


SECTIONS = {"tasks": _measure_coverage, "kills": _check_resume_after_kill, "speed": _measure_speed}

if __name__ == "__main__":
    run_sections("gymnasium_tasks", __doc__, SECTIONS)
