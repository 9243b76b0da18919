"""Time a command in a new process, including its start-up and compilation."""

import json
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gemjax.runtime.types import JSONObject

GEMJAX_COMMAND = (sys.executable, "-m", "gemjax")
POLL_SECONDS = 0.01
MAXRSS_UNITS_PER_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e3

type Argument = str | int | Path
"""A command-line argument, which is converted with `str`."""


@dataclass(frozen=True)
class Timing:
    """The measurements of one command.

    Attributes:
        seconds: The time from launch to exit.
        peak_megabytes: The peak resident memory.
        output: The text of standard output.
        log_lines: The lines of the training log, with `seconds` counted from launch.
    """

    seconds: float
    peak_megabytes: float
    output: str
    log_lines: list[JSONObject]

    @property
    def start_seconds(self) -> float:
        """The time from launch to the first log line."""
        return self.log_lines[0]["seconds"]

    @property
    def steps_per_second(self) -> float:
        """The rate over all members, between the first and last log lines. It includes logging, but not compilation."""
        first_line = self.log_lines[0]
        last_line = self.log_lines[-1]
        member_count = last_line["member"] + 1
        return member_count * (last_line["step"] - first_line["step"]) / (last_line["seconds"] - first_line["seconds"])

    def find_line_at_accuracy(self, accuracy: float) -> JSONObject:
        """Return the first log line that reaches an accuracy, or a line with infinite `step` and `seconds`.

        Args:
            accuracy: The target, from 0 to 1.
        """
        for line in self.log_lines:
            if line["accuracy"] >= accuracy:
                return line
        return {"step": math.inf, "seconds": math.inf}


def time_command(
    cache_directory: Path,
    command: Sequence[Argument],
    log_path: Path | None = None,
    core_count: int | None = None,
    environment: Mapping[str, str] | None = None,
) -> Timing:
    """Run a command and measure it. If it fails, exit with its error output.

    Args:
        cache_directory: The directory of jax's compilation cache.
        command: The program and its arguments.
        log_path: The file to which the command writes a training log as JSON lines, if any.
        core_count: The number of cores to restrict the command to, on Linux. By default it can use all of them.
        environment: Extra environment variables.

    Returns:
        The measurements.
    """
    variables = {**os.environ, "JAX_COMPILATION_CACHE_DIR": str(cache_directory), **(environment or {})}
    arguments = [str(argument) for argument in command]
    if core_count:
        cores = sorted(os.sched_getaffinity(0))[:core_count]
        arguments = ["taskset", "-c", ",".join(map(str, cores)), *arguments]

    with tempfile.TemporaryFile("w+") as output_file, tempfile.TemporaryFile("w+") as error_file:
        start_time = time.monotonic()
        process = subprocess.Popen(arguments, env=variables, stdout=output_file, stderr=error_file)
        usage, first_line_time = _wait_for_exit(process, log_path)
        end_time = time.monotonic()
        if process.returncode:
            error_file.seek(0)
            sys.exit(f"{' '.join(arguments)} failed:\n{error_file.read()}")
        output_file.seek(0)
        output = output_file.read()

    first_line_seconds = (first_line_time or end_time) - start_time
    return Timing(
        seconds=end_time - start_time,
        peak_megabytes=usage.ru_maxrss / MAXRSS_UNITS_PER_MEGABYTE,
        output=output,
        log_lines=_read_log(log_path, first_line_seconds) if log_path else [],
    )


def time_gemjax(cache_directory: Path, *arguments: Argument) -> Timing:
    """Return the measurements of a gemjax command.

    Args:
        cache_directory: The directory of jax's compilation cache.
        *arguments: The arguments after `gemjax`.
    """
    return time_command(cache_directory, [*GEMJAX_COMMAND, *arguments])


def time_training(
    cache_directory: Path, run_directory: Path, *arguments: Argument, core_count: int | None = None
) -> Timing:
    """Return the measurements of `gemjax train`, including its log.

    Args:
        cache_directory: The directory of jax's compilation cache.
        run_directory: The value of `--out`.
        *arguments: The other arguments after `gemjax train`.
        core_count: The number of cores to restrict the command to, on Linux. By default it can use all of them.
    """
    command = [*GEMJAX_COMMAND, "train", *arguments, "--out", run_directory]
    return time_command(cache_directory, command, run_directory / "metrics.jsonl", core_count)


def _wait_for_exit(
    process: subprocess.Popen[bytes], log_path: Path | None
) -> tuple[resource.struct_rusage, float | None]:
    """Return the process's resource usage at exit, and the monotonic time at which `log_path` became non-empty."""
    first_line_time = None
    while True:
        # Unlike Popen.wait, wait4 reports the peak memory of this one child.
        pid, status, usage = os.wait4(process.pid, os.WNOHANG)
        if pid:
            process.returncode = os.waitstatus_to_exitcode(status)
            return usage, first_line_time
        if first_line_time is None and log_path and log_path.exists() and log_path.stat().st_size:
            first_line_time = time.monotonic()
        time.sleep(POLL_SECONDS)


def _read_log(log_path: Path, first_line_seconds: float) -> list[JSONObject]:
    """Return the log's lines, with `seconds` shifted so that the first line has `first_line_seconds`."""
    lines = [json.loads(line) for line in log_path.read_text().splitlines()]
    return [line | {"seconds": first_line_seconds + line["seconds"] - lines[0]["seconds"]} for line in lines]
