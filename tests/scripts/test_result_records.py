"""The cells, tables and provenance of the data files."""

import json
import math
import subprocess

import pytest

from scripts import result_records
from scripts.result_records import Provenance, Quantity, Record, Table, read_record, write_record


@pytest.mark.parametrize(
    ("quantity", "expected"),
    [
        (Quantity.from_values(65536), "65,536"),
        (Quantity.from_values([0.5, -0.001], digits=2), "0.50, 0.00"),
        (Quantity.from_values([7.5, math.inf, math.nan], digits=1), "7.5, never, n/a"),
        (Quantity.from_values(1.2e-5, digits=1, is_scientific=True), "1.2e-05"),
        (Quantity.from_range([3, 1, 2]), "1 to 3"),
        (Quantity.from_mean_and_range([1, 2, 6]), "3 (1 to 6)"),
        # The half-width is t(0.975, 2) / sqrt(3) = 2.484.
        (Quantity.from_mean_and_interval([1, 2, 3], digits=2), "2.00 [-0.48, 4.48]"),
        (Quantity.from_mean_and_interval([1, 2, 3], digits=2, limits=(0, 4)), "2.00 [0.00, 4.00]"),
        (Quantity.from_mean_and_interval([1, math.nan]), "n/a [n/a, n/a]"),
        (Quantity(interval=(42, 51)), "[42, 51]"),
    ],
)
def test_quantity_is_formatted(quantity, expected):
    assert str(quantity) == expected


def test_table_rejects_row_of_wrong_length():
    with pytest.raises(ValueError, match="row 'GEM' has 1 cells, expected 2"):
        Table(id="scores", columns=["Agent", "Score"], rows=[["GEM"]])


def test_record_round_trips_through_strict_json(tmp_path, monkeypatch):
    monkeypatch.setattr(result_records, "RESULTS_DIRECTORY", tmp_path)
    table = Table(id="steps", columns=["a", "b", "c"], rows=[["1", Quantity.from_values([1 / 3, math.inf]), None]])
    record = Record(provenance=Provenance.from_current_process(), tables=[table])
    write_record("script/section", record)
    json.loads((tmp_path / "script" / "section.json").read_text(), parse_constant=pytest.fail)
    assert read_record("script/section") == record


@pytest.mark.parametrize(("new_file", "expected"), [("gemjax/new.py", True), ("docs/results/new.json", False)])
def test_only_source_changes_mark_tree_as_modified(new_file, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(result_records, "REPOSITORY_ROOT", tmp_path)
    git = ["git", "-C", tmp_path, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "--message=Start"], check=True)
    head = subprocess.run([*git, "rev-parse", "HEAD"], check=True, capture_output=True, text=True).stdout
    (tmp_path / new_file).parent.mkdir(parents=True)
    (tmp_path / new_file).touch()

    provenance = Provenance.from_current_process()
    assert head.startswith(provenance.commit)
    assert provenance.is_tree_modified is expected


def test_commit_is_unknown_without_git(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    provenance = Provenance.from_current_process()
    assert (provenance.commit, provenance.is_tree_modified) == ("unknown", None)
