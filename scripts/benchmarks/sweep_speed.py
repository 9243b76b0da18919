"""Time a sweep of 16 points against 16 `gemjax train` commands, all with a warm cache. Use an idle machine."""

import argparse
import functools
import itertools
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

from scripts.benchmarks.command_timing import Argument, time_gemjax
from scripts.benchmarks.throughput import count_cached_training_programs
from scripts.harness import MEASURE_COLUMNS, Checks, record_measurement
from scripts.result_records import Quantity, Row, Table

LEARNING_RATES = [2e-3, 3e-3, 5e-3, 8e-3]
ENTROPY_WEIGHTS = [1e-3, 2e-3, 5e-3, 1e-2]
SWEEP_PLAN = {
    "base": "dms",
    "seeds": 1,
    "parameters": {"train.lr": {"values": LEARNING_RATES}, "train.entropy": {"values": ENTROPY_WEIGHTS}},
}


def measure_sweep(checks: Checks, overrides: Sequence[str] = ()) -> list[Table]:
    """Return the table that compares a sweep with separate training commands.

    Args:
        checks: Receives the bounds.
        overrides: Changes to the preset `dms`, in the form `key=value`.
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = Path(temporary_directory, "cache")
        plan_path = Path(temporary_directory, "sweep.yaml")
        plan_path.write_text(json.dumps(SWEEP_PLAN))
        sweep_arguments: list[Argument] = ["sweep", plan_path, *overrides]
        train_arguments = ["train", "dms", *overrides]

        def measure_seconds(output_name: str, *arguments: Argument) -> float:
            return time_gemjax(cache_directory, *arguments, "--out", Path(temporary_directory, output_name)).seconds

        measure_seconds("cold_sweep", *sweep_arguments, "train.steps=1")
        program_count = count_cached_training_programs(cache_directory)
        checks.check_bound("compilations of the training step, 1", str(program_count), program_count == 1)
        measure_seconds("cold_run", *train_arguments, "train.steps=1")

        overhead_seconds = measure_seconds("one_update_sweep", *sweep_arguments, "train.steps=1")
        sweep_seconds = measure_seconds("sweep", *sweep_arguments)
        separate_seconds = 0.0
        for index, (learning_rate, entropy_weight) in enumerate(itertools.product(LEARNING_RATES, ENTROPY_WEIGHTS)):
            point = [f"train.lr={learning_rate}", f"train.entropy={entropy_weight}"]
            separate_seconds += measure_seconds(f"run_{index}", *train_arguments, *point)

    speedup = Quantity.from_values(separate_seconds / sweep_seconds, 2)
    checks.check_bound("speed-up of the sweep, >= 2", speedup, sweep_seconds <= separate_seconds / 2)
    training_percentage = 100 * (1 - overhead_seconds / sweep_seconds)
    rows: list[Row] = [
        ["Seconds for the sweep", Quantity.from_values(sweep_seconds)],
        ["Seconds for 16 separate commands", Quantity.from_values(separate_seconds)],
        ["Speed-up", speedup],
        ["Share of the sweep's time in the compiled step (%)", Quantity.from_values(training_percentage)],
    ]
    return [Table(id="sweep", columns=MEASURE_COLUMNS, rows=rows)]


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="changes to the preset dms; with any, nothing is recorded"
    )
    args = parser.parse_args()
    checks = Checks()
    measure = functools.partial(measure_sweep, checks, args.overrides)
    record_measurement("sweep_speed", measure, is_complete=not args.overrides)
    checks.exit_with_status()


if __name__ == "__main__":
    main()
