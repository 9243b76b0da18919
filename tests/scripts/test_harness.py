"""The options, exit status and recording that the scripts share."""

import importlib
import sys

import pytest

from scripts import result_records
from scripts.harness import MEASURE_COLUMNS, create_parser, run_sections
from scripts.result_records import Quantity, Table, read_record

TABLE = Table(id="scores", columns=MEASURE_COLUMNS, rows=[["Accuracy", Quantity.from_values(0.5, 2)]])


def meet_bound(runs_directory, checks):
    checks.check_bound("accuracy", "0.5", is_met=True)
    return [TABLE]


def miss_bound(runs_directory, checks):
    checks.check_bound("accuracy", "0.5", is_met=False)
    return [TABLE]


SECTIONS = {"met": meet_bound, "missed": miss_bound, "no_tables": lambda runs_directory, checks: []}


@pytest.fixture(autouse=True)
def results_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(result_records, "RESULTS_DIRECTORY", tmp_path)
    return tmp_path


def run_main(main, arguments, monkeypatch):
    """Return the exit status of `main` with this command line."""
    monkeypatch.setattr(sys, "argv", ["script", *arguments])
    with pytest.raises(SystemExit) as exit_info:
        main()
    return exit_info.value.code


def run_example_sections():
    run_sections("example", "", SECTIONS)


@pytest.mark.parametrize(("arguments", "expected_status"), [(["--only", "met"], 0), (["--only", "missed"], 1), ([], 1)])
def test_exit_status_reports_missed_bound(arguments, expected_status, monkeypatch):
    assert run_main(run_example_sections, arguments, monkeypatch) == expected_status


def test_section_is_recorded_even_if_bound_is_missed(monkeypatch):
    run_main(run_example_sections, ["--only", "missed"], monkeypatch)
    assert read_record("example/missed").tables == [TABLE]


def test_only_selected_sections_with_tables_are_recorded(results_directory, monkeypatch):
    run_main(run_example_sections, ["--only", "met", "--only", "no_tables"], monkeypatch)
    assert [path.name for path in results_directory.rglob("*.json")] == ["met.json"]


@pytest.mark.parametrize(
    ("module_name", "function_name", "standard_arguments", "shortened_arguments"),
    [
        ("experiments.ablations", "measure_ablations", [], ["--only", "gru"]),
        ("experiments.dms", "measure_learning", ["--twenty"], []),
        ("experiments.kills", "measure_recovery", [], ["--kills", "2"]),
        ("experiments.popgym_tasks", "measure_popgym", [], ["--levels", "Easy"]),
        ("benchmarks.sweep_speed", "measure_sweep", [], ["train.steps=1"]),
    ],
)
def test_shortened_run_is_not_recorded(
    module_name, function_name, standard_arguments, shortened_arguments, results_directory, monkeypatch
):
    module = importlib.import_module(f"scripts.{module_name}")
    monkeypatch.setattr(module, function_name, lambda *args: [TABLE])
    run_main(module.main, shortened_arguments, monkeypatch)
    assert not list(results_directory.iterdir())
    run_main(module.main, standard_arguments, monkeypatch)
    assert read_record(module_name.partition(".")[2]).tables == [TABLE]


def test_versioned_runs_directory_is_not_nested():
    directory = create_parser("").parse_args([]).runs
    assert create_parser("").parse_args(["--runs", str(directory)]).runs == directory


def test_runs_directory_changes_with_library_versions(monkeypatch):
    directory = create_parser("").parse_args([]).runs
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.1")
    assert create_parser("").parse_args([]).runs != directory
