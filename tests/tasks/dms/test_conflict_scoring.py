"""A series of trials with a hidden rule, in the training log, the evaluation, the analyses and the report."""

import csv
import io

import pytest
from helpers import load_quick_config, train_quietly

import gemjax
from gemjax import cli, study

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    config = load_quick_config(
        "task={rule: hidden, colours: 2, shapes: 2, trials: 3, feedback_steps: 1, sample_steps: 1, delay_max: 3}",
        "agent.kind=mlp",
    )
    return train_quietly(config, tmp_path_factory.mktemp("hidden_rule"))


@pytest.fixture(scope="module")
def recording(run):
    return gemjax.record(run, episodes=200)


def test_log_counts_conflict_trials_separately(run):
    conflict_trial_count = sum(line["trials/conflict"] for line in run.metrics)
    assert 0 < conflict_trial_count < sum(line["trials"] for line in run.metrics)


def test_conflict_accuracy_equals_accuracy_if_all_trials_conflict(run, capsys):
    assert cli.main(["eval", str(run.path), "--episodes", "300", "task.conflict=true", "--csv"]) == 0
    [row] = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert row["accuracy"] != ""
    assert row["accuracy/conflict"] == row["accuracy"]


def test_recording_labels_trials_by_index(recording):
    assert study.by_label(recording, "trial").index.tolist() == [0, 1, 2]


def test_response_time_is_measured_within_each_trial(recording):
    assert study.by_delay(recording)["response_time", "mean"].between(1, 8).all()


@pytest.mark.shared_programs
def test_report_shows_accuracy_by_conflict_and_by_trial(run, monkeypatch):
    for budget_name in (
        "run_sections.RECORDING_STEP_BUDGET",
        "run_sections.LESION_STEP_BUDGET",
        "comparison.SCORE_STEP_BUDGET",
    ):
        monkeypatch.setattr(f"gemjax.reports.{budget_name}", 2000)
    page = gemjax.report(run).read_text(encoding="utf-8")
    assert "accuracy/conflict" in page
    assert "By trial" in page
