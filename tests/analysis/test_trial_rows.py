"""The rows of `study.play_trials`, against evaluations and recordings of the same run."""

import pytest
from helpers import load_quick_config, train_quietly
from items_run import ITEMS_RUN_DIRECTORY

import gemjax
from gemjax import study

pytestmark = pytest.mark.long

EPISODE_COUNT = 256


@pytest.fixture(scope="module")
def trials():
    return study.play_trials(ITEMS_RUN_DIRECTORY, episodes=EPISODE_COUNT)


def test_each_trial_has_one_row(trials):
    assert len(trials) == 2 * EPISODE_COUNT
    assert trials.trial.tolist()[:4] == [0, 1, 0, 1]


def test_rows_flag_early_responses(trials):
    assert trials.early.any()


def test_mean_of_rows_equals_evaluated_accuracy(trials):
    result = gemjax.evaluate(ITEMS_RUN_DIRECTORY, episodes=EPISODE_COUNT)
    assert trials.correct.mean() == result["accuracy"]["mean"]


def test_task_without_trial_count_gives_row_for_every_trial(tmp_path):
    config = load_quick_config("task.id=Sequences-gemjax", "task.showings=2", "agent.kind=mlp", "train.steps=1")
    run = train_quietly(config, tmp_path)
    recorded_trial_count = gemjax.record(run, episodes=3).trial_end.sum()
    assert recorded_trial_count > 3
    assert len(study.play_trials(run, episodes=3)) == recorded_trial_count
