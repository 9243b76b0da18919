"""The data files under docs/results/: tables of measured figures, with the command and commit that produced them."""

import math
import platform
import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, model_validator

from gemjax.evaluation.intervals import compute_t_interval
from gemjax.storage.atomic_writes import write_file_atomically

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
RESULTS_DIRECTORY = REPOSITORY_ROOT / "docs" / "results"
SOURCE_PATHS = ("gemjax", "configs", "scripts", "docs/examples", "pyproject.toml")
"""The paths in which an uncommitted change can affect a measurement."""


class _Model(BaseModel):
    # JSON has no literal for infinity or NaN, so they are stored as strings.
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


class Quantity(_Model):
    """A numeric cell of a table. Its unit belongs in the label of its row or column.

    Attributes:
        values: One value, or one value for each seed. Infinity means that a target was never reached.
        range: The minimum and the maximum over seeds.
        interval: The ends of a 95% confidence interval.
        digits: The number of decimal places to display. The stored numbers are not rounded.
        is_scientific: Whether to display the numbers in scientific notation.
    """

    values: tuple[float, ...] = ()
    range: tuple[float, float] | None = None
    interval: tuple[float, float] | None = None
    digits: int = 0
    is_scientific: bool = False

    @classmethod
    def from_values(cls, values: ArrayLike, digits: int = 0, is_scientific: bool = False) -> Self:
        """Return a quantity that lists every value.

        Args:
            values: A number, or a sequence of numbers.
            digits: The number of decimal places to display.
            is_scientific: Whether to display the numbers in scientific notation.
        """
        return cls(values=tuple(np.ravel(values).tolist()), digits=digits, is_scientific=is_scientific)

    @classmethod
    def from_range(cls, samples: ArrayLike, digits: int = 0) -> Self:
        """Return the range of `samples`, without their mean.

        Args:
            samples: One number for each seed.
            digits: The number of decimal places to display.
        """
        samples = np.asarray(samples, float)
        return cls(range=(samples.min(), samples.max()), digits=digits)

    @classmethod
    def from_mean_and_range(cls, samples: ArrayLike, digits: int = 0) -> Self:
        """Return the mean and the range of `samples`.

        Args:
            samples: One number for each seed.
            digits: The number of decimal places to display.
        """
        samples = np.asarray(samples, float)
        return cls(values=(samples.mean(),), range=(samples.min(), samples.max()), digits=digits)

    @classmethod
    def from_mean_and_interval(
        cls, samples: ArrayLike, digits: int = 0, limits: tuple[float, float] = (-math.inf, math.inf)
    ) -> Self:
        """Return the mean of `samples`, with its 95% t interval.

        Args:
            samples: One number for each of at least two seeds.
            digits: The number of decimal places to display.
            limits: The interval is clipped to these values, such as `(0, 100)` for a percentage.
        """
        estimate = compute_t_interval(samples, *limits)
        if estimate is None:
            return cls(values=(math.nan,), interval=(math.nan, math.nan), digits=digits)
        return cls(values=(estimate["mean"],), interval=(estimate["low"], estimate["high"]), digits=digits)

    def __str__(self) -> str:
        text = ", ".join(map(self._format_number, self.values))
        if self.range:
            low, high = map(self._format_number, self.range)
            return f"{text} ({low} to {high})" if text else f"{low} to {high}"
        if self.interval:
            low, high = map(self._format_number, self.interval)
            return f"{text} [{low}, {high}]".lstrip()
        return text

    def _format_number(self, number: float) -> str:
        if math.isnan(number):
            return "n/a"
        if number == math.inf:
            return "never"
        if self.is_scientific:
            return f"{number:.{self.digits}e}"
        return f"{number:z,.{self.digits}f}"


type Cell = str | Quantity | None
"""Markdown text, a measured figure, or an empty cell."""

type Row = list[Cell]
"""One cell for each column. The first cell is the row's label."""


class Table(_Model):
    """One table of figures.

    Attributes:
        id: The name by which a page refers to the table. It is unique within a record.
        columns: The column headings.
        rows: The rows, in display order.
        row_commits: The commit of each row, for a transcribed table whose rows come from different commits.
    """

    id: str
    columns: list[str]
    rows: list[Row]
    row_commits: list[str] = []

    @model_validator(mode="after")
    def _check_row_lengths(self) -> Self:
        for row in self.rows:
            if len(row) != len(self.columns):
                raise ValueError(f"Table {self.id}: row {row[0]!r} has {len(row)} cells, expected {len(self.columns)}.")
        return self


class Provenance(_Model):
    """How a record was produced.

    Attributes:
        command: The command line.
        commit: The abbreviated hash of the commit. If a table has `row_commits`, the newest of them.
        is_tree_modified: Whether `SOURCE_PATHS` had uncommitted changes. None if that is unknown.
        hardware: The processor, the accelerator if there is one, and the versions of Python and jax.
        is_transcribed: Whether the figures were copied from the manual, and not written by a script. They then have
            only the precision at which the manual gave them.
        note: How the settings of this measurement differ from the current defaults. It is shown below the table.
    """

    command: str
    commit: str
    is_tree_modified: bool | None
    hardware: str
    is_transcribed: bool
    note: str = ""

    @classmethod
    def from_current_process(cls) -> Self:
        """Return the provenance of the running script."""
        try:
            commit = _run_git("rev-parse", "--short", "HEAD")
            is_tree_modified = bool(_run_git("status", "--porcelain", "--", *SOURCE_PATHS))
        except (OSError, subprocess.CalledProcessError):  # git is not installed, or this is not a clone
            commit = "unknown"
            is_tree_modified = None
        return cls(
            command=shlex.join(["python", *sys.orig_argv[1:]]),
            commit=commit,
            is_tree_modified=is_tree_modified,
            hardware=_describe_hardware(),
            is_transcribed=False,
        )


class Record(_Model):
    """The contents of one data file.

    Attributes:
        provenance: How the figures were produced.
        tables: The figures.
    """

    provenance: Provenance
    tables: list[Table]

    def get_table(self, table_id: str) -> Table:
        """Return one of the record's tables.

        Args:
            table_id: The table's `id`.

        Raises:
            LookupError: If the record has no such table.
        """
        for table in self.tables:
            if table.id == table_id:
                return table
        raise LookupError(f"The record of `{self.provenance.command}` has no table {table_id!r}.")


def read_record(name: str) -> Record:
    """Return a stored record.

    Args:
        name: The file's path relative to `RESULTS_DIRECTORY`, without `.json`.
    """
    return Record.model_validate_json((RESULTS_DIRECTORY / f"{name}.json").read_bytes())


def write_record(name: str, record: Record) -> None:
    """Store a record, replacing any record of the same name.

    Args:
        name: The file's path relative to `RESULTS_DIRECTORY`, without `.json`.
        record: The record to store.
    """
    path = RESULTS_DIRECTORY / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    text = record.model_dump_json(indent=2, exclude_defaults=True)
    # Rows are indented by 8 spaces. Join the lines within each row, so that a diff has one line for each changed row.
    text = re.sub(r"\n {10,}|\n {8}(?=\])", " ", text)
    write_file_atomically(path, f"{text}\n")


def _run_git(*arguments: str) -> str:
    process = subprocess.run(["git", *arguments], cwd=REPOSITORY_ROOT, capture_output=True, text=True, check=True)
    return process.stdout.strip()


def _describe_hardware() -> str:
    # Imported here so that rendering the pages does not load jax.
    import jax

    from gemjax.runtime.backend import configure_jax
    from gemjax.runtime.resources import count_usable_cores

    configure_jax()  # querying the backend starts it, which fixes the number of CPU devices
    parts = [f"{count_usable_cores()} cores of {_get_processor_name()}"]
    if jax.default_backend() != "cpu":
        parts.append(f"{jax.device_count()} x {jax.devices()[0].device_kind}")
    parts += [platform.system(), f"Python {platform.python_version()}", f"jax {version('jax')}"]
    return ", ".join(parts)


def _get_processor_name() -> str:
    cpu_info = Path("/proc/cpuinfo")
    if cpu_info.exists():
        for line in cpu_info.read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
