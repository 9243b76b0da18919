"""Train the preset `general` with and without each of its parts, on tasks that are expected to need the part."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import ttest_ind

from gemjax.config.plugins import load_plugins
from scripts.experiments.common import evaluate_members, train_preset
from scripts.harness import Checks, add_only_option, create_parser, record_measurement
from scripts.result_records import Quantity, Row, Table

EPISODE_COUNT = 500


@dataclass(frozen=True)
class AblationTask:
    """A task, and the parts to ablate on it.

    Attributes:
        label: The task's name in the table.
        parts: Groups of settings under `agent`. Each is disabled in a separate run.
        train_arguments: A preset and its overrides, separated by spaces.
        metric: `accuracy`, which is reported as a percentage, or `return`.
        digits: The number of decimal places to display.
        evaluation_overrides: Settings that apply only in evaluation.
        lesions: Lesions that apply in evaluation.
    """

    label: str
    parts: tuple[str, ...]
    train_arguments: str
    metric: str = "accuracy"
    digits: int = 0
    evaluation_overrides: tuple[str, ...] = ()
    lesions: tuple[str, ...] = ()


def _create_popgym_task(part: str, family: str, step_count: int) -> AblationTask:
    return AblationTask(
        label=f"POPGym {family} Easy, {step_count // 1000}k",
        parts=(part,),
        train_arguments=f"general task.id=gymnasium/popgym-{family}Easy-v0 train.steps={step_count}",
        metric="return",
        digits=2,
    )


TASKS = (
    AblationTask("DMS, 500k", ("location", "content"), "general train.steps=5e5"),
    AblationTask(
        "DMS with a distractor, 500k",
        ("location", "content", "timeline", "curiosity", "sgm"),
        "general task.distractors=1 train.steps=5e5",
    ),
    AblationTask("DMS scored with a uniform actor, 500k", ("practice",), "general train.steps=5e5", lesions=("actor",)),
    AblationTask(
        "Interval timing at scale 1, 500k", ("timeline",), "general task.id=IntervalTiming-gemjax train.steps=5e5"
    ),
    AblationTask(
        "Interval timing at scale 10, 500k",
        ("timeline",),
        "general task.id=IntervalTiming-gemjax task.scale=10 train.steps=5e5",
    ),
    AblationTask("WBAI conflict trials, 500k", ("relations", "curiosity"), "wbai task.conflict=true train.steps=5e5"),
    AblationTask(
        "Revaluation, first free choice, 400k",
        ("deliberation", "practice", "sgm"),
        "revaluation",
        evaluation_overrides=("task.probe=true",),
    ),
    AblationTask("Sequences, 400k", ("templates",), "general task.id=Sequences-gemjax train.steps=4e5"),
    AblationTask(
        "Foraging, 500k", ("space",), "general task.id=Foraging-gemjax train.steps=5e5", metric="return", digits=1
    ),
    AblationTask(
        "Choice maze, 1.5M",
        ("motivation", "motivation.gate"),
        "general task.id=ChoiceMaze-gemjax train.steps=1.5e6",
        metric="return",
        digits=3,
    ),
    _create_popgym_task("gru", "PositionOnlyPendulum", 500_000),
    _create_popgym_task("episodic", "Autoencode", 300_000),
    _create_popgym_task("tallies", "CountRecall", 400_000),
    _create_popgym_task("action_slots", "MultiarmedBandit", 400_000),
)
PARTS = tuple(dict.fromkeys(part for task in TASKS for part in task.parts))


def _train_and_score(runs_directory: Path, task: AblationTask, *overrides: str) -> np.ndarray:
    """Return the scores `[M]` of three seeds, with accuracy as a percentage."""
    preset, *task_overrides = task.train_arguments.split()
    run = train_preset(runs_directory, preset, *task_overrides, "seeds=3", *overrides)
    scores = evaluate_members(run, task.metric, EPISODE_COUNT, task.lesions, task.evaluation_overrides)
    return 100 * scores if task.metric == "accuracy" else scores


def _measure_part(runs_directory: Path, checks: Checks, part: str) -> list[Row]:
    """Return a row for each task that ablates `part`, and check that the part helps on at least one."""
    rows: list[Row] = []
    helped_count = 0
    for task in TASKS:
        if part not in task.parts:
            continue
        full_scores = _train_and_score(runs_directory, task)
        ablated_scores = _train_and_score(runs_directory, task, f"agent.{part}.enabled=false")
        low, high = ttest_ind(full_scores, ablated_scores, equal_var=False).confidence_interval()
        if low > 0:
            helped_count += 1
        rows.append(
            [
                f"`{part}`",
                task.label,
                "accuracy (%)" if task.metric == "accuracy" else "return",
                Quantity.from_values(full_scores, task.digits),
                Quantity.from_values(ablated_scores, task.digits),
                Quantity(interval=(low, high), digits=task.digits),
                "yes" if low > 0 else "**no**",
            ]
        )
    checks.check_bound(f"tasks on which {part} helps, >= 1", f"{helped_count} of {len(rows)}", helped_count >= 1)
    return rows


def measure_ablations(runs_directory: Path, checks: Checks, parts: Sequence[str] = PARTS) -> list[Table]:
    """Return the table of scores with and without each part.

    Args:
        runs_directory: The directory of reusable runs.
        checks: Receives the bounds.
        parts: The parts to ablate.
    """
    load_plugins(["popgym"])
    rows: list[Row] = []
    for part in parts:
        rows += _measure_part(runs_directory, checks, part)
    columns = ["Part", "Task and steps", "Metric", "With", "Without", "Difference", "Helps"]
    return [Table(id="ablations", columns=columns, rows=rows)]


def main() -> None:
    """Run the experiment. With `--only`, the table is incomplete and is not recorded."""
    parser = create_parser(__doc__)
    add_only_option(parser, PARTS)
    args = parser.parse_args()
    checks = Checks()
    measure = functools.partial(measure_ablations, args.runs, checks, args.only or PARTS)
    record_measurement("ablations", measure, is_complete=not args.only)
    checks.exit_with_status()


if __name__ == "__main__":
    main()
