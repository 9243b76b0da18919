"""Stored sweeps open with the same results."""

import csv

import pytest
from helpers import STORED_DIRECTORY
from stored_runs import assert_outputs_match_reference, copy_stored_directory, find_changed_settings, read_json

import gemjax

HALVING_SWEEP_NAME = "9d23e11/sweep"
CONSOLIDATION_SWEEP_NAME = "sweep-consolidation"
CONSOLIDATION_RATE_KEY = "agent.replay.consolidation.rate"


def continue_sweep(directory):
    return gemjax.sweep(directory, progress=False)


@pytest.fixture(scope="module")
def continued_sweep(tmp_path_factory):
    """A copy of a finished sweep, after `gemjax.sweep` has been called on it again."""
    return continue_sweep(copy_stored_directory(HALVING_SWEEP_NAME, tmp_path_factory.mktemp("sweep")))


def test_continued_sweep_writes_same_results(continued_sweep):
    expected_bytes = (STORED_DIRECTORY / HALVING_SWEEP_NAME / "results.csv").read_bytes()
    assert (continued_sweep.path / "results.csv").read_bytes() == expected_bytes


def test_continued_sweep_has_same_best_config(continued_sweep):
    assert find_changed_settings(read_json(f"{HALVING_SWEEP_NAME}.json"), continued_sweep.best) == {}


@pytest.mark.long
def test_outputs_of_winning_agent_match_reference(continued_sweep):
    winning_run = continued_sweep.run(continued_sweep.winner.point)
    assert_outputs_match_reference(winning_run, HALVING_SWEEP_NAME)


@pytest.mark.parametrize("open_sweep", [gemjax.load_sweep, continue_sweep], ids=["loaded", "continued"])
def test_sweep_over_removed_setting_keeps_its_ranking(open_sweep, tmp_path):
    with (STORED_DIRECTORY / CONSOLIDATION_SWEEP_NAME / "results.csv").open(encoding="utf-8") as file:
        expected_rows = [
            (int(row["point"]), float(row[CONSOLIDATION_RATE_KEY]), float(row["return"]))
            for row in csv.DictReader(file)
        ]
    sweep = open_sweep(copy_stored_directory(CONSOLIDATION_SWEEP_NAME, tmp_path))
    assert [(row["point"], row[CONSOLIDATION_RATE_KEY], row["return"]) for row in sweep.rows] == expected_rows


def test_best_config_of_sweep_over_removed_setting_loads():
    config = gemjax.load_config(STORED_DIRECTORY / CONSOLIDATION_SWEEP_NAME / "best.yaml")
    assert config.agent.width == 4
