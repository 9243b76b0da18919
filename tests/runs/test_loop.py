"""The training loop's schedule: logs, evaluations, checkpoints and early stopping."""

from types import SimpleNamespace

import pytest
from helpers import CHECKPOINT_OVERRIDE, STEPS_PER_UPDATE, assert_same_state, load_quick_config, train_quietly
from training_hooks import patch_before_chunks

import gemjax
from gemjax.runs import active_run
from gemjax.runs.checkpoints import CheckpointStore

pytestmark = pytest.mark.shared_programs

EVALUATION_OVERRIDES = [f"eval.every={3 * STEPS_PER_UPDATE}", "eval.episodes=50"]
EVERY_SECOND_UPDATE = [2 * STEPS_PER_UPDATE, 4 * STEPS_PER_UPDATE, 6 * STEPS_PER_UPDATE]


def test_metrics_are_logged_at_each_interval(reference_run):
    assert [line["step"] for line in reference_run.metrics] == EVERY_SECOND_UPDATE


def test_log_line_starts_with_step_time_member_and_return(reference_run):
    assert list(reference_run.metrics[0])[:4] == ["step", "seconds", "member", "return"]


def test_return_equals_accuracy_with_unit_reward(reference_run):
    lines = reference_run.metrics
    assert [line["return"] for line in lines] == [line["accuracy"] for line in lines]


@pytest.fixture(scope="module")
def monitored_run(tmp_path_factory):
    """The reference run, with a log line and a checkpoint after every update, and with evaluations."""
    config = load_quick_config("train.log_every=1", "train.checkpoint_every=1", *EVALUATION_OVERRIDES)
    return train_quietly(config, tmp_path_factory.mktemp("monitored"))


def test_intervals_and_evaluations_do_not_change_state(monitored_run, reference_run):
    assert_same_state(monitored_run, reference_run)


def test_evaluations_are_logged_at_each_interval(monitored_run):
    assert [line["step"] for line in monitored_run.evaluations] == [3 * STEPS_PER_UPDATE, 6 * STEPS_PER_UPDATE]


def test_run_that_reached_target_stops_and_does_not_resume(tmp_path):
    config = load_quick_config(*EVALUATION_OVERRIDES, "eval.target=0.1", "eval.metric=accuracy")
    assert train_quietly(config, tmp_path).info["step"] == 3 * STEPS_PER_UPDATE
    restarted_run = train_quietly(config, tmp_path)
    assert restarted_run.info["step"] == 3 * STEPS_PER_UPDATE
    assert restarted_run.metrics[-1]["step"] == 3 * STEPS_PER_UPDATE


def test_checkpoint_is_saved_within_five_minutes_by_default(reference_run, tmp_path, monkeypatch):
    chunk_seconds = []

    def advance_clock_or_exit():
        if len(chunk_seconds) == 2:
            raise SystemExit
        chunk_seconds.append(300)

    monkeypatch.setattr(active_run, "time", SimpleNamespace(monotonic=lambda: sum(chunk_seconds)))
    with patch_before_chunks(0, advance_clock_or_exit), pytest.raises(SystemExit):
        train_quietly(load_quick_config(), tmp_path)
    assert gemjax.load_run(tmp_path).checkpoint().step == 2 * STEPS_PER_UPDATE
    assert_same_state(train_quietly(load_quick_config(), tmp_path), reference_run)


def test_temporary_checkpoints_do_not_displace_scheduled_ones(tmp_path):
    config = load_quick_config("train.checkpoint_minutes=1e-9", CHECKPOINT_OVERRIDE, "train.log_every=1")
    train_quietly(config, tmp_path)
    assert CheckpointStore(tmp_path / "checkpoints").list_steps() == EVERY_SECOND_UPDATE
