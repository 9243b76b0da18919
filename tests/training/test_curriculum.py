"""The curriculum: its schedule, its settings, and runs that use it."""

import shutil

import numpy as np
import pytest
from helpers import STEPS_PER_UPDATE, assert_same_state, load_quick_config, train_quietly

import gemjax
from gemjax.runs.checkpoints import CheckpointStore
from gemjax.training.curriculum import CurriculumState, apply_curriculum

DELAY_OVERRIDES = ["task={delay_min: 60, delay_max: 60}", "curriculum.start={delay_min: 0, delay_max: 0}"]
CURRICULUM_UPDATE_COUNT = 20
TOTAL_UPDATE_COUNT = 30


def load_curriculum_config(update_count):
    return load_quick_config(
        *DELAY_OVERRIDES,
        "agent.kind=mlp",
        f"curriculum.steps={CURRICULUM_UPDATE_COUNT * STEPS_PER_UPDATE}",
        f"train.steps={update_count * STEPS_PER_UPDATE}",
    )


@pytest.fixture(scope="module")
def early_run(tmp_path_factory):
    """A run that ended near the start of its curriculum."""
    return train_quietly(load_curriculum_config(2), tmp_path_factory.mktemp("early"))


@pytest.fixture(scope="module")
def complete_run(tmp_path_factory):
    return train_quietly(load_curriculum_config(TOTAL_UPDATE_COUNT), tmp_path_factory.mktemp("complete"))


@pytest.mark.long
def test_checkpoint_during_curriculum_is_not_ranked(early_run):
    assert CheckpointStore(early_run.path / "checkpoints").find_best_step() is None


@pytest.mark.long
def test_recording_uses_final_task(early_run):
    assert (gemjax.record(early_run, episodes=5).delay == 60).all()


@pytest.mark.long
def test_recording_override_replaces_final_task(early_run):
    assert (gemjax.record(early_run, "task={delay_min: 1, delay_max: 1}", episodes=5).delay == 1).all()


@pytest.mark.long
def test_logged_progress_rises_linearly_to_one(complete_run):
    progress_per_update = np.minimum(np.arange(TOTAL_UPDATE_COUNT) / CURRICULUM_UPDATE_COUNT, 1)
    expected = progress_per_update.reshape(-1, 2).mean(1)  # a line of the log covers two updates
    np.testing.assert_allclose([line["progress"] for line in complete_run.metrics], expected, atol=1e-6)


@pytest.mark.long
def test_training_trials_lengthen_with_progress(complete_run):
    trial_counts = [line["trials"] for line in complete_run.metrics]
    assert trial_counts[0] > 25
    assert np.mean(trial_counts[-4:]) < 6


@pytest.mark.long
def test_resumed_curriculum_equals_uninterrupted_curriculum(early_run, complete_run, tmp_path):
    run_directory = shutil.copytree(early_run.path, tmp_path / "run")
    resumed_run = train_quietly(load_curriculum_config(TOTAL_UPDATE_COUNT), run_directory)
    assert_same_state(resumed_run, complete_run)
    assert [line["progress"] for line in resumed_run.metrics] == [line["progress"] for line in complete_run.metrics]


@pytest.mark.long
def test_resume_rejects_changed_start(complete_run, tmp_path):
    run_directory = shutil.copytree(complete_run.path, tmp_path / "run")
    config = gemjax.load_config(complete_run.config, "curriculum.start.delay_max=null")
    with pytest.raises(gemjax.InputError, match=r"curriculum.start.delay_max \(0 there, null here\)"):
        train_quietly(config, run_directory)


@pytest.mark.parametrize(
    ("follows", "score_name", "count_name"),
    [("accuracy", "correct", "trials"), ("return", "return", "episodes")],
    ids=["accuracy", "return"],
)
def test_curriculum_pauses_while_score_is_below_threshold(follows, score_name, count_name):
    curriculum_settings = {"follows": follows, "threshold": 0.8, "steps": 4 * STEPS_PER_UPDATE}
    config = load_quick_config(*DELAY_OVERRIDES, {"curriculum": curriculum_settings})
    final_settings = {"task.delay_min": np.int32(60), "task.delay_max": np.int32(60)}
    curriculum = CurriculumState.create_initial()
    delays = []
    for score, count in [(0, 0), (5, 10), (100, 100), (0, 0), (0, 100), (900, 900), (900, 900), (900, 900)]:
        curriculum = curriculum.add_rollout_scores(
            config, {score_name: np.float32(score), count_name: np.float32(count)}
        )
        current_settings = apply_curriculum(config, final_settings, curriculum)
        delays.append(int(current_settings["task.delay_max"]))
    assert delays == [0, 0, 15, 30, 30, 45, 60, 60]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        pytest.param("curriculum.start.targets=3", "Only traced task parameters", id="static setting"),
        pytest.param("curriculum.start.delay_mx=3", "delay_max", id="misspelt name"),
        pytest.param("curriculum.start.delay_min=20", "at the start, task.delay_max: 10 is below", id="invalid task"),
        pytest.param("curriculum.start.delay_max=2.5", "an integer", id="fraction"),
        pytest.param("curriculum.start.delay_max=soon", "curriculum.start.delay_max: expected a number", id="text"),
        pytest.param("curriculum.start=3", "such as curriculum.start.delay_max=10", id="no name"),
    ],
)
def test_invalid_start_is_rejected(override, message):
    with pytest.raises(gemjax.InputError, match=message):
        gemjax.load_config("dms", override)


def test_changing_task_drops_preset_curriculum():
    assert gemjax.load_config("dms_long", "task.id=CartPole-v1").curriculum.start == {}


def test_gymnax_task_accepts_curriculum():
    assert gemjax.load_config("gymnax", "task.id=Pendulum-v1", "curriculum.start.g=2").curriculum.start == {"g": 2}
