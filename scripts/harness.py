"""The command line, bound checking and result recording that experiments and benchmarks share."""

import argparse
import functools
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NoReturn

import numpy as np

from gemjax.config.files import list_presets
from gemjax.runs.provenance import compute_digest, get_package_versions
from scripts.result_records import Provenance, Quantity, Record, Table, write_record
from scripts.tools.result_tables import format_result_table

MEASURE_COLUMNS = ["Measure", "Value"]
"""The columns of a table that has one figure in each row."""


class Checks:
    """Prints each figure beside its bound, and counts the bounds that are missed.

    Attributes:
        missed_count: The number of bounds missed so far.
    """

    def __init__(self) -> None:
        """Start with no missed bounds."""
        self.missed_count = 0

    def check_bound(self, description: str, measured: str | Quantity, is_met: bool | np.bool) -> None:
        """Print a figure and whether it meets its bound.

        Args:
            description: What was measured, and its bound.
            measured: The figure.
            is_met: Whether the figure meets the bound.
        """
        if not is_met:
            self.missed_count += 1
        status = "ok" if is_met else "MISSED"
        print(f"{status:6} {description}: {measured}", flush=True)

    def print_note(self, description: str, measured: str | Quantity) -> None:
        """Print a figure that has no bound.

        Args:
            description: What was measured.
            measured: The figure.
        """
        print(f"{'':6} {description}: {measured}", flush=True)

    def exit_with_status(self) -> NoReturn:
        """Exit with status 1 if a bound was missed, and 0 otherwise."""
        sys.exit(1 if self.missed_count else 0)


type Section = Callable[[Path, Checks], list[Table]]
"""A measurement. It takes the directory of reusable runs and the script's checks, and returns the tables to record."""


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return an argument parser that has the option `--runs`.

    Args:
        description: The text of `--help`.
    """
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--runs",
        type=get_versioned_directory,
        default="runs/checks",
        metavar="DIRECTORY",
        help="where trained runs are stored and reused (default: runs/checks)",
    )
    return parser


def add_only_option(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    """Add the option `--only`, whose value is a list of names, or None if the option is absent.

    Args:
        parser: The parser to extend.
        names: The valid values.
    """
    parser.add_argument("--only", choices=list(names), action="extend", nargs="+", help="run only these (default: all)")


def get_versioned_directory(directory: str) -> Path:
    """Return the subdirectory for the current code, presets and libraries, so that stale runs are never reused.

    Args:
        directory: The parent directory. If it already is the versioned subdirectory, it is returned unchanged.
    """
    preset_paths = [*list_presets("").values(), *list_presets("sweeps").values()]
    versions = repr(get_package_versions()).encode()
    digest = compute_digest([versions, *(path.read_bytes() for path in preset_paths)])
    path = Path(directory)
    return path if path.name == digest else path / digest


def record_measurement(name: str, measure: Callable[[], list[Table]], is_complete: bool = True) -> None:
    """Run a measurement, print its tables, and write them to `docs/results/{name}.json`.

    The tables are written even if a bound is missed. Nothing is written if there are no tables.

    Args:
        name: The record's name: `SCRIPT`, or `SCRIPT/SECTION`.
        measure: Runs the measurement and returns its tables.
        is_complete: False for a shortened or altered run, whose tables are printed but not written.
    """
    # Read the commit first, because the working tree can change during a long measurement.
    provenance = Provenance.from_current_process()
    tables = measure()
    for table in tables:
        print(f"\n{format_result_table(table)}\n", flush=True)
    if not is_complete:
        print(f"This is not the standard measurement, so docs/results/{name}.json is unchanged.", flush=True)
    elif tables:
        write_record(name, Record(provenance=provenance, tables=tables))
        print(f"Wrote docs/results/{name}.json. To update the pages: python -m scripts.tools.result_tables", flush=True)


def run_experiment(name: str, description: str | None, measure: Section) -> NoReturn:
    """Run a script that has one measurement, record it, and exit with the status of its checks.

    Args:
        name: The record's name.
        description: The text of `--help`.
        measure: The measurement.
    """
    args = create_parser(description).parse_args()
    checks = Checks()
    record_measurement(name, functools.partial(measure, args.runs, checks))
    checks.exit_with_status()


def run_sections(name: str, description: str | None, sections: Mapping[str, Section]) -> NoReturn:
    """Run the sections that `--only` selects, record each one, and exit with the status of their checks.

    Args:
        name: The script's name. Each section's record is `{name}/{section}`.
        description: The text of `--help`.
        sections: The measurements, by section name.
    """
    parser = create_parser(description)
    add_only_option(parser, sections)
    args = parser.parse_args()
    checks = Checks()
    for section_name in args.only or sections:
        record_measurement(f"{name}/{section_name}", functools.partial(sections[section_name], args.runs, checks))
    checks.exit_with_status()
