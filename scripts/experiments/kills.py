"""Kill a run with SIGKILL at random times, resume it after each kill, and compare it with an uninterrupted run."""

import argparse
import functools
import random
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import gemjax
from gemjax.runs.run import Run
from gemjax.runtime.types import JSONObject
from scripts.benchmarks.command_timing import GEMJAX_COMMAND
from scripts.harness import MEASURE_COLUMNS, Checks, record_measurement
from scripts.result_records import Quantity, Row, Table

TRAIN_ARGUMENTS = (
    "dms",
    "train.num_envs=16",
    "train.steps=1_024_000",
    "train.log_every=4096",
    "agent.replay.capacity=4",
)
DEFAULT_KILL_COUNT = 30


def train_with_kills(arguments: Sequence[str], run_directory: Path, kill_count: int, max_delay: float) -> list[bool]:
    """Run `gemjax train` to completion, killing and restarting it several times.

    Each kill comes after a new checkpoint and a random delay. Every second kill then also waits for a save to begin.

    Args:
        arguments: The arguments of `gemjax train`, without `--out`.
        run_directory: The output directory.
        kill_count: The number of kills.
        max_delay: The maximum of the random delay, in seconds.

    Returns:
        For each kill, whether it interrupted a save.

    Raises:
        RuntimeError: If the run exits before the last kill.
    """
    command = [*GEMJAX_COMMAND, "train", *arguments, "--out", str(run_directory)]
    rng = random.Random(0)

    def list_unfinished_saves() -> set[Path]:
        return set(run_directory.glob("checkpoints/?*.partial"))  # a bare `.partial` is a checkpoint being deleted

    def list_checkpoints() -> set[Path]:
        return set(run_directory.glob("checkpoints/[0-9]*"))

    was_saving = []
    for kill_index in range(kill_count):
        earlier_saves = list_unfinished_saves()
        previous_checkpoints = list_checkpoints()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        # A kill during start-up would interrupt no write, so wait for a new checkpoint.
        while process.poll() is None and list_checkpoints() <= previous_checkpoints:
            time.sleep(0.002)
        time.sleep(rng.uniform(0, max_delay))
        if kill_index % 2 == 1:
            while process.poll() is None and not list_unfinished_saves() - earlier_saves:
                time.sleep(0.0005)
        if process.poll() is not None:
            raise RuntimeError(f"The run exited with status {process.returncode} before kill {kill_index + 1}.")
        process.kill()
        process.wait()
        was_saving.append(bool(list_unfinished_saves() - earlier_saves))
    subprocess.run(command, check=True, capture_output=True)
    return was_saving


def _read_log_without_times(run: Run) -> list[JSONObject]:
    return [line | {"seconds": None} for line in run.metrics]


def measure_recovery(checks: Checks, kill_count: int = DEFAULT_KILL_COUNT) -> list[Table]:
    """Return the table that compares a repeatedly killed run with an uninterrupted one.

    Args:
        checks: Receives the bounds.
        kill_count: The number of kills.
    """
    with tempfile.TemporaryDirectory() as temporary_directory:
        config = gemjax.load_config(*TRAIN_ARGUMENTS)
        reference_run = gemjax.train(config, Path(temporary_directory, "reference"), progress=False)
        killed_directory = Path(temporary_directory, "killed")
        arguments = [*TRAIN_ARGUMENTS, "train.checkpoint_every=6144"]
        was_saving = train_with_kills(arguments, killed_directory, kill_count, max_delay=0.4)
        killed_run = gemjax.load_run(killed_directory)

        expected = reference_run.checkpoint().arrays
        actual = killed_run.checkpoint().arrays
        identical_count = sum(actual[name].tobytes() == expected[name].tobytes() for name in expected)
        is_log_identical = _read_log_without_times(killed_run) == _read_log_without_times(reference_run)

    log_verdict = "yes" if is_log_identical else "no"
    checks.check_bound(
        "bit-identical arrays in the last checkpoint",
        f"{identical_count} of {len(expected)}",
        identical_count == len(expected),
    )
    checks.check_bound("the logs are identical, except for clock times", log_verdict, is_log_identical)
    rows: list[Row] = [
        ["Kills", Quantity.from_values(len(was_saving))],
        ["Kills that interrupted a save", Quantity.from_values(sum(was_saving))],
        ["Arrays in the last checkpoint", Quantity.from_values(len(expected))],
        ["Arrays that are bit-identical to the uninterrupted run's", Quantity.from_values(identical_count)],
        ["Logs are identical, except for clock times", log_verdict],
    ]
    return [Table(id="kills", columns=MEASURE_COLUMNS, rows=rows)]


def main() -> None:
    """Run the experiment."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--kills",
        type=int,
        default=DEFAULT_KILL_COUNT,
        help="the number of kills; results are recorded only for the default (%(default)s)",
    )
    args = parser.parse_args()
    checks = Checks()
    measure = functools.partial(measure_recovery, checks, args.kills)
    record_measurement("kills", measure, is_complete=args.kills == DEFAULT_KILL_COUNT)
    checks.exit_with_status()


if __name__ == "__main__":
    main()
