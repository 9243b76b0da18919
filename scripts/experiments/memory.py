"""Compare GEM with the GRU on long delays and on interval timing."""

import functools
from collections.abc import Sequence
from pathlib import Path

import gemjax
from scripts.experiments.common import evaluate_members, train_preset
from scripts.harness import Checks, create_parser, record_measurement
from scripts.result_records import REPOSITORY_ROOT, Quantity, Row, Table

EPISODE_COUNT = 1000
STEPS_BY_CHAIN_LENGTH = {100: 299_008, 300: 512_000, 1000: 1_024_000}
TIMING_SCALES = (1, 4, 16)
SHARED_TIMELINE_OVERRIDE = "agent.timeline.tau_max=256"  # the same timeline serves every scale
RECALL_PLUGIN = REPOSITORY_ROOT / "docs" / "examples" / "recall.py"
RECALL_OVERRIDES = {
    "task.id": "Recall-example",
    "seed": 100,
    "train": {"gamma": 0, "steps": 1e6},
    "agent": {"sgm.enabled": False, "content.enabled": False},
    "agent.timeline": {"cells": 32, "order": 64, "tau_min": 16, "tau_max": 64},
}


def _compare_agents(
    runs_directory: Path,
    checks: Checks,
    label: str,
    preset: str,
    min_accuracy: float,
    overrides: Sequence[str],
    gem_overrides: Sequence[str] = (),
) -> Row:
    """Return both agents' accuracy on one task, and check GEM's against `min_accuracy`."""
    gem_run = train_preset(runs_directory, preset, "seeds=5", *overrides, *gem_overrides)
    gem_accuracies = evaluate_members(gem_run, "accuracy", EPISODE_COUNT)
    gem_percents = Quantity.from_values(100 * gem_accuracies, 1)
    checks.check_bound(
        f"{label}: accuracy >= {min_accuracy:.0%} in 4 of 5 seeds",
        gem_percents,
        (gem_accuracies >= min_accuracy).sum() >= 4,
    )
    gru_run = train_preset(runs_directory, preset, "seeds=2", *overrides, "agent.kind=gru")
    gru_percents = Quantity.from_values(100 * evaluate_members(gru_run, "accuracy", EPISODE_COUNT), 1)
    return [label, Quantity.from_values(gem_run.config.train.steps), gem_percents, gru_percents]


def measure_long_memory(runs_directory: Path, checks: Checks) -> list[Table]:
    """Return the table of accuracy on MemoryChain and on interval timing.

    Args:
        runs_directory: The directory of reusable runs.
        checks: Receives the bounds.
    """
    compare_agents = functools.partial(_compare_agents, runs_directory, checks)
    rows = []
    for length, step_count in STEPS_BY_CHAIN_LENGTH.items():
        overrides = [f"task.memory_length={length}", f"train.steps={step_count}"]
        rows.append(
            compare_agents(f"MemoryChain, length {length:,}", "memory_chain", min_accuracy=0.95, overrides=overrides)
        )
    for scale in TIMING_SCALES:
        row = compare_agents(
            f"Interval timing, scale {scale}",
            "interval_timing",
            min_accuracy=0.9,
            overrides=[f"task.scale={scale}"],
            gem_overrides=[SHARED_TIMELINE_OVERRIDE],
        )
        rows.append(row)
    return [Table(id="accuracy", columns=["Task", "Steps", "GEM, 5 seeds (%)", "GRU, 2 seeds (%)"], rows=rows)]


def _print_recall_accuracy(runs_directory: Path, checks: Checks) -> None:
    config = gemjax.load_config("memory_chain", RECALL_OVERRIDES, plugins=[RECALL_PLUGIN])
    accuracies = evaluate_members(gemjax.train(config, runs_directory / "recall"), "accuracy", 100)
    checks.print_note("accuracy of recall at lag 32", Quantity.from_values(accuracies, 3))


def main() -> None:
    """Run the experiment."""
    parser = create_parser(__doc__)
    parser.add_argument("--recall", action="store_true", help="also test recall of the symbol from 32 steps earlier")
    args = parser.parse_args()
    checks = Checks()
    record_measurement("memory", functools.partial(measure_long_memory, args.runs, checks))
    if args.recall:
        _print_recall_accuracy(args.runs, checks)
    checks.exit_with_status()


if __name__ == "__main__":
    main()
