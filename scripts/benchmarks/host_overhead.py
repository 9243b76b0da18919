"""Measure the share of training time outside the compiled step, and memory use over a long run."""

import argparse
import functools
import tempfile
import time
from typing import Any
from unittest import mock

import jax
import psutil

import gemjax
from gemjax.training.state import TrainState
from gemjax.training.trainer import Trainer
from scripts.harness import MEASURE_COLUMNS, Checks, record_measurement
from scripts.result_records import Quantity, Row, Table


def _profile_training(step_count: int) -> tuple[float, list[float]]:
    """Return the share of time outside `Trainer.run_updates` in training `dms`, and resident GB after each call."""
    run_updates = Trainer.run_updates
    start_times = []
    durations = []
    resident_gigabytes = []

    def time_updates(*args: Any, **kwargs: Any) -> TrainState:
        start_time = time.monotonic()
        members = jax.block_until_ready(run_updates(*args, **kwargs))
        resident_gigabytes.append(psutil.Process().memory_info().rss / 1e9)
        start_times.append(start_time)
        durations.append(time.monotonic() - start_time)
        return members

    with tempfile.TemporaryDirectory() as run_directory, mock.patch.object(Trainer, "run_updates", time_updates):
        gemjax.train(gemjax.load_config("dms", {"train.steps": step_count}), run_directory, progress=False)
        end_time = time.monotonic()
    return 1 - sum(durations) / (end_time - start_times[0]), resident_gigabytes


def measure_overhead(checks: Checks) -> list[Table]:
    """Return the table of host overhead and memory growth.

    Args:
        checks: Receives the bounds.
    """
    step_count = gemjax.load_config("dms").train.steps
    overhead, _ = _profile_training(step_count)
    checks.check_bound("share of time spent on saving and logging, < 5%", f"{overhead:.1%}", overhead < 0.05)

    _, resident_gigabytes = _profile_training(10 * step_count)
    early_peak = max(resident_gigabytes[: len(resident_gigabytes) // 3])
    overall_peak = max(resident_gigabytes)
    checks.check_bound(
        "peak memory in the first third and in the whole of a tenfold run, within 5%",
        f"{early_peak:.2f} and {overall_peak:.2f} GB",
        overall_peak < 1.05 * early_peak,
    )
    rows: list[Row] = [
        ["Time spent on saving and logging (%)", Quantity.from_values(100 * overhead, 1)],
        ["Peak memory in the first third of the long run (GB)", Quantity.from_values(early_peak, 2)],
        ["Peak memory in the whole of the long run (GB)", Quantity.from_values(overall_peak, 2)],
    ]
    return [Table(id="overhead", columns=MEASURE_COLUMNS, rows=rows)]


def main() -> None:
    """Run the benchmark."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    checks = Checks()
    record_measurement("host_overhead", functools.partial(measure_overhead, checks))
    checks.exit_with_status()


if __name__ == "__main__":
    main()
