"""Evaluating and recording a diverged run, on a task with nested labels and optional NaN rewards."""

import csv
import io

import pytest
from helpers import load_quick_config, train_quietly

import gemjax
from gemjax import cli

pytestmark = [pytest.mark.long, pytest.mark.shared_programs]

ENDLESS_EPISODE_ARGUMENTS = ["task.poison=0", "task.max_steps_in_episode=2e7", "--episodes=4"]


@pytest.fixture(scope="module")
def diverged_run_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("diverged")
    with pytest.raises(gemjax.RunError):
        train_quietly(load_quick_config("agent.kind=mlp", "task.id=Telling-toy", "task.poison=0.5"), directory)
    return directory


@pytest.fixture(scope="module")
def recording(diverged_run_path):
    return gemjax.record(diverged_run_path, "task.poison=0", episodes=2)


@pytest.fixture(autouse=True)
def short_step_limit(monkeypatch):
    monkeypatch.setattr("gemjax.tasks.adapters.task.Task.MAX_EVALUATION_STEPS", 50)


def test_recording_names_nested_labels_by_path(recording):
    assert recording["stats.time"][0].values.tolist() == [0, 1, 2, 3, 4]
    assert recording["stats.pair.0"].shape == (2, 5, 2)


def test_recording_prefixes_a_label_with_a_reserved_name(recording):
    assert (recording.reward == 1).all()
    assert (recording.task_reward == 7).all()


def test_divergence_and_nan_returns_are_reported_and_logged(diverged_run_path, logged_warnings):
    grid = {"task.poison,task.stop": [1.0], "task.max_steps_in_episode": [5]}
    [result] = gemjax.vary(diverged_run_path, grid, episodes=4)
    [member] = result["members"]
    assert member["fault"] == "reward"
    assert member["non_finite"] == 4
    assert member["cut_off"] == 0
    assert "diverged" in logged_warnings[0]
    assert "4 episode(s) with a NaN" in logged_warnings[1]


def test_summary_marks_divergence_and_cut_off_episodes(diverged_run_path, capsys):
    assert cli.main(["eval", str(diverged_run_path), *ENDLESS_EPISODE_ARGUMENTS]) == 0
    assert "(diverged)  (episodes cut off)" in capsys.readouterr().out


def test_csv_counts_cut_off_episodes_and_omits_the_return(diverged_run_path, capsys):
    assert cli.main(["eval", str(diverged_run_path), *ENDLESS_EPISODE_ARGUMENTS, "--csv"]) == 0
    [row] = csv.DictReader(io.StringIO(capsys.readouterr().out))
    expected = {"fault": "reward", "cut_off": "4", "non_finite": "0", "return": ""}
    assert {name: row[name] for name in expected} == expected
