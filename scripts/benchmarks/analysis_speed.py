"""Time evaluation and reports with a warm cache, and check that recording uses constant memory. Use an idle machine."""

import argparse
import tempfile
from pathlib import Path

from scripts.benchmarks.command_timing import Argument, time_gemjax
from scripts.harness import Checks


def _check_warm_time(checks: Checks, cache_directory: Path, arguments: list[Argument], max_seconds: float) -> None:
    cold_seconds = time_gemjax(cache_directory, *arguments).seconds
    warm_seconds = time_gemjax(cache_directory, *arguments).seconds
    checks.check_bound(
        f"gemjax {arguments[0]} with a warm cache, < {max_seconds} s",
        f"{warm_seconds:.1f} s; cold {cold_seconds:.1f} s",
        warm_seconds < max_seconds,
    )


def _check_recording_memory(checks: Checks, cache_directory: Path, run_directory: Path, recording_path: Path) -> None:
    def measure_peak_megabytes(episode_count: int) -> float:
        arguments: list[Argument] = ["record", run_directory, "--out", recording_path, "--episodes", episode_count]
        return time_gemjax(cache_directory, *arguments).peak_megabytes

    measure_peak_megabytes(5000)  # fills the cache, so that the peaks below exclude compilation
    short_peak = measure_peak_megabytes(5000)
    long_peak = measure_peak_megabytes(50_000)
    checks.check_bound(
        "peak memory of recording 5,000 and 50,000 episodes, within 5%",
        f"{short_peak:.0f} and {long_peak:.0f} MB, for a file of {recording_path.stat().st_size / 1e6:.0f} MB",
        long_peak < 1.05 * short_peak,
    )


def main() -> None:
    """Run the checks. They print their figures, and record none."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    checks = Checks()
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = Path(temporary_directory, "cache")
        run_directory = Path(temporary_directory, "run")
        training = time_gemjax(cache_directory, "train", "dms", "--out", run_directory)
        checks.print_note("gemjax train dms with an empty cache", f"{training.seconds:.1f} s")
        _check_warm_time(checks, cache_directory, ["eval", run_directory, "--episodes", 10_000], max_seconds=10)
        _check_warm_time(checks, cache_directory, ["report", run_directory], max_seconds=30)
        _check_recording_memory(checks, cache_directory, run_directory, Path(temporary_directory, "trials.nc"))
    checks.exit_with_status()


if __name__ == "__main__":
    main()
