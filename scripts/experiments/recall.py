"""Train the preset `general` on each task of the recall suite, and score it with and without episodic memory."""

import functools
from pathlib import Path

import numpy as np

from gemjax.settings.recall_tasks import RECALL_SETTINGS
from scripts.experiments.common import evaluate_members, train_preset
from scripts.harness import Checks, run_sections
from scripts.result_records import Quantity, Row, Table

SEED_COUNT = 5
MIN_SEED_COUNT = 4
MIN_ACCURACY = 0.95
EPISODE_COUNT = 1000
DEFAULT_STEPS = 499_712  # the largest number of whole rollouts within 500,000 steps
STEPS_BY_TASK = {"DistantCue": 4_997_120}
TASK_NAMES = [task_id.removesuffix("-gemjax") for task_id in RECALL_SETTINGS]


def get_task_overrides(task_name: str) -> list[str]:
    """Return the overrides that select a task of the suite and its budget.

    Args:
        task_name: The task's id without `-gemjax`.
    """
    return [f"task.id={task_name}-gemjax", f"train.steps={STEPS_BY_TASK.get(task_name, DEFAULT_STEPS)}"]


def _measure_task(task_name: str, runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "general", *get_task_overrides(task_name), f"seeds={SEED_COUNT}")
    accuracies = evaluate_members(run, "accuracy", EPISODE_COUNT)
    accuracy = Quantity.from_values(100 * accuracies, 1)
    checks.check_bound(
        f"{task_name}: accuracy >= {MIN_ACCURACY:.0%} in {MIN_SEED_COUNT} of {SEED_COUNT} seeds",
        accuracy,
        np.sum(accuracies >= MIN_ACCURACY) >= MIN_SEED_COUNT,
    )
    lesioned_accuracies = evaluate_members(run, "accuracy", EPISODE_COUNT // 5, lesions=["episodic"])
    row: Row = [
        f"`{task_name}`",
        Quantity.from_values(run.config.train.steps / 1e6, 1),
        accuracy,
        Quantity.from_values(100 * lesioned_accuracies.mean()),
    ]
    columns = ["Task", "Steps (millions)", "Accuracy of each seed (%)", "Mean with `episodic` lesioned (%)"]
    return [Table(id="accuracy", columns=columns, rows=[row])]


SECTIONS = {task_name: functools.partial(_measure_task, task_name) for task_name in TASK_NAMES}

if __name__ == "__main__":
    run_sections("recall", __doc__, SECTIONS)
