"""Train the preset `general` on POPGym, and compare it with published returns.

Several processes can share the work if they have the same `--runs`.
"""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import gemjax
from scripts.harness import Checks, create_parser, record_measurement
from scripts.result_records import Quantity, Row, Table

LEVELS = ("Easy", "Medium", "Hard")
SEED_COUNT = 1
MIN_MEAN_RETURN = 0.76
PUBLISHED_RETURNS = {
    "RepeatPrevious": (1.00, 0.79, 0.91),
    "RepeatFirst": (1.00, 1.00, 0.97),
    "CountRecall": (0.51, 1.00, -0.47),
    "Autoencode": (0.52, 0.45, -0.45),
    "Concentration": (0.81, 0.32, -0.83),
    "HigherLower": (0.53, 0.51, 0.51),
    "MultiarmedBandit": (0.63, 0.60, 0.57),
    "Battleship": (-0.23, -0.34, -0.37),
    "MineSweeper": (0.69, 0.02, -0.19),
    "PositionOnlyCartPole": (1.00, 1.00, 1.00),
    "NoisyPositionOnlyCartPole": (1.00, 0.66, 0.40),
    "PositionOnlyPendulum": (0.91, 0.89, 0.82),
    "NoisyPositionOnlyPendulum": (0.89, 0.73, 0.67),
}
"""The highest published return that we found for each of `LEVELS`. Each is a lower bound on the task's record.

Most are from Morad et al. (2023), at 15M steps, through a secondary source. They exclude AMAGO, whose mean is higher.
"""
FAMILIES = tuple(PUBLISHED_RETURNS)

# Approximate figures over all tasks, read from a plot in the repository UT-Austin-RPL/amago through a secondary source.
AMAGO_MEAN = 0.63
AMAGO_MEDIAN = 0.86


def _train_level(runs_directory: Path, level: str, seed: int) -> list[float]:
    """Return the mean return of 500 new episodes for each of `FAMILIES`.

    Each seed is a separate sweep, so that a later invocation can add seeds.
    """
    task_ids = [f"gymnasium/popgym-{family}{level}-v0" for family in FAMILIES]
    plan = {"base": "general", "parameters": {"task.id": {"values": task_ids}}, "seed": seed, "seeds": 1}
    sweep = gemjax.sweep(plan, "eval.episodes=500", out=runs_directory / f"popgym_{level}_{seed}", plugins=["popgym"])
    returns_by_task_id = {row["task.id"]: row["return"] for row in sweep.rows}
    return [returns_by_task_id[task_id] for task_id in task_ids]


def _check_returns(checks: Checks, returns: np.ndarray, published: np.ndarray, seed_count: int) -> None:
    """Check `returns` `[families, levels]`, which are means over seeds, against the bounds."""
    checks.check_bound("all 39 tasks", f"{returns.size} tasks with {seed_count} seed(s)", returns.size == 39)
    checks.check_bound(
        f"mean return, >= {MIN_MEAN_RETURN}",
        f"{returns.mean():.3f}; published {published.mean():.3f}",
        returns.mean() >= MIN_MEAN_RETURN,
    )
    above_count = (returns.round(2) > published).sum()
    checks.check_bound("tasks above their published return, >= 10", str(above_count), above_count >= 10)
    for family in ("RepeatPrevious", "Autoencode"):
        worst_return = returns[FAMILIES.index(family)].min()
        checks.check_bound(f"{family} at its worst level, >= 0.9", f"{worst_return:.2f}", worst_return >= 0.9)


def _build_task_row(label: str, returns: np.ndarray, published: np.ndarray) -> Row:
    row: Row = [label]
    for gem_return, published_return in zip(returns, published, strict=True):
        row += [Quantity.from_values(gem_return, 2), Quantity.from_values(published_return, 2)]
    return row


def measure_popgym(
    runs_directory: Path, checks: Checks, levels: Sequence[str] = LEVELS, seed_count: int = SEED_COUNT
) -> list[Table]:
    """Return the tables of GEM's return on each task, and over all tasks.

    Args:
        runs_directory: The directory of reusable runs.
        checks: Receives the bounds.
        levels: The difficulty levels to train.
        seed_count: The number of seeds for each task.
    """
    seed_returns = np.empty((seed_count, len(FAMILIES), len(levels)))
    for seed in range(seed_count):
        for level_index, level in enumerate(levels):
            seed_returns[seed, :, level_index] = _train_level(runs_directory, level, seed)
    returns = seed_returns.mean(0)
    published = np.array(list(PUBLISHED_RETURNS.values()))[:, [LEVELS.index(level) for level in levels]]
    _check_returns(checks, returns, published, seed_count)

    task_columns = ["Task"]
    for level in levels:
        task_columns += [f"{level}: GEM", f"{level}: published"]
    task_rows = [_build_task_row(family, returns[index], published[index]) for index, family in enumerate(FAMILIES)]
    task_rows.append(_build_task_row("Mean", returns.mean(0), published.mean(0)))

    summary_rows: list[Row] = [
        [
            "GEM",
            Quantity.from_values(returns.mean(), 2),
            Quantity.from_values(np.median(returns), 2),
            Quantity.from_range(seed_returns.mean((1, 2)), 2),
        ],
        ["AMAGO (approximate)", Quantity.from_values(AMAGO_MEAN, 2), Quantity.from_values(AMAGO_MEDIAN, 2), None],
    ]
    return [
        Table(id="tasks", columns=task_columns, rows=task_rows),
        Table(id="summary", columns=["Agent", "Mean", "Median", "Mean of each seed"], rows=summary_rows),
    ]


def main() -> None:
    """Run the experiment. The results are recorded only for the default `--levels`."""
    parser = create_parser(__doc__)
    parser.add_argument(
        "--levels", nargs="+", choices=LEVELS, default=LEVELS, help="the difficulty levels (default: all)"
    )
    parser.add_argument("--seeds", type=int, default=SEED_COUNT, help="the number of seeds (default: %(default)s)")
    args = parser.parse_args()
    checks = Checks()
    measure = functools.partial(measure_popgym, args.runs, checks, args.levels, args.seeds)
    record_measurement("popgym_tasks", measure, is_complete=tuple(args.levels) == LEVELS)
    checks.exit_with_status()


if __name__ == "__main__":
    main()
