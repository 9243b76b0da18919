"""Train the preset `general` on tasks in which the first behaviour that is rewarded is not the best one."""

from pathlib import Path

import numpy as np

from gemjax.config.plugins import load_plugins
from gemjax.runs.run import Run
from scripts.experiments.common import evaluate_members, train_preset
from scripts.experiments.transfer import TMAZE_PLUGIN
from scripts.harness import Checks, run_sections
from scripts.result_records import Quantity, Row, Table

EPISODE_COUNT = 1000
PUBLISHED_ROCKSAMPLE_RETURN = 13.0
"""The best discounted return of POBAX's agents, read from the figure in its README."""


def _build_table(label: str, run: Run, metric_label: str, scores: Quantity) -> list[Table]:
    row: Row = [label, Quantity.from_values(run.config.train.steps / 1e6, 1), metric_label, scores]
    return [Table(id="scores", columns=["Task", "Steps (millions)", "Metric", "Score of each seed"], rows=[row])]


def _check_seed_count(
    checks: Checks, label: str, run: Run, metric: str, min_score: float, min_seed_count: int
) -> list[Table]:
    """Return the table of the members' scores, and check that at least `min_seed_count` reach `min_score`."""
    scores = evaluate_members(run, metric, EPISODE_COUNT)
    quantity = Quantity.from_values(scores, 2)
    description = f"{label}: {metric} >= {min_score} in {min_seed_count} of {len(scores)} seeds"
    checks.check_bound(description, quantity, np.sum(scores >= min_score) >= min_seed_count)
    return _build_table(label, run, metric, quantity)


def _measure_rocksample(runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "general", "task.id=pobax/rocksample_11_11", "train.steps=4997120", "seeds=3")
    returns = evaluate_members(run, "discounted_return", EPISODE_COUNT, overrides=["train.gamma=0.99"])
    quantity = Quantity.from_values(returns, 1)
    description = f"RockSample 11: mean discounted return, > {PUBLISHED_ROCKSAMPLE_RETURN}"
    checks.check_bound(description, quantity, returns.mean() > PUBLISHED_ROCKSAMPLE_RETURN)
    return _build_table("POBAX's RockSample 11", run, "return, discounted by 0.99", quantity)


def _measure_tmaze(runs_directory: Path, checks: Checks) -> list[Table]:
    load_plugins([TMAZE_PLUGIN])
    run = train_preset(runs_directory, "general", "task.id=TMaze-example", "train.steps=1998848", "seeds=5")
    return _check_seed_count(checks, "Passive T-maze of 100 steps", run, "accuracy", min_score=0.95, min_seed_count=4)


def _measure_memory_s7(runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "general", "task.id=navix/Navix-MemoryS7-v0", "train.steps=999424", "seeds=5")
    return _check_seed_count(checks, "Navix's MemoryS7", run, "return", min_score=0.9, min_seed_count=4)


def _measure_four_targets(runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "general", "task.targets=4", "train.steps=1638400", "seeds=8")
    return _check_seed_count(checks, "DMS with four targets", run, "accuracy", min_score=0.93, min_seed_count=8)


SECTIONS = {
    "rocksample": _measure_rocksample,
    "tmaze": _measure_tmaze,
    "memory_s7": _measure_memory_s7,
    "four_targets": _measure_four_targets,
}

if __name__ == "__main__":
    run_sections("exploration", __doc__, SECTIONS)
