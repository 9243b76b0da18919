"""Measures of behaviour recover the effects that a synthetic recording contains."""

import numpy as np
import pytest
from synthetic_recordings import EPISODE_COUNT, RECORDING_SHAPE, STEP_COUNT, build_recording

import gemjax
from gemjax import study
from gemjax.evaluation.intervals import compute_t_interval, compute_wilson_interval


@pytest.fixture(scope="module")
def repeated_trials():
    """40 episodes of 10 trials. The trials of an episode have one score, and one response time of 1 or 2 steps."""
    rng = np.random.default_rng(0)
    is_correct = rng.random((40, 1)) < 0.6
    is_slow = rng.random((40, 1)) < 0.6
    is_trial_end = np.tile([False, False, True], (40, 10))
    is_response_phase = is_trial_end | (is_slow & np.tile([False, True, False], 10))
    return build_recording(
        correct=np.repeat(is_correct, 30, axis=1),
        trial_end=is_trial_end,
        answered=is_trial_end,
        phase=is_response_phase.astype(int),
        delay=np.zeros((40, 30), int),
        live=np.ones((40, 30), bool),
    )


def test_accuracy_interval_counts_repeated_trials_once(repeated_trials):
    expected = compute_wilson_interval(repeated_trials.correct.values[:, 0], 1)
    assert dict(study.by_label(repeated_trials, "delay").loc[0]) == pytest.approx(expected)


def test_accuracy_by_delay_equals_accuracy_by_label(repeated_trials):
    expected = dict(study.by_label(repeated_trials, "delay").loc[0])
    assert dict(study.by_delay(repeated_trials).loc[0]["accuracy"]) == expected


def test_response_time_interval_counts_repeated_trials_once(repeated_trials):
    first_response_times = repeated_trials.phase.values[:, :3].sum(axis=1)
    actual = dict(study.by_delay(repeated_trials).loc[0]["response_time"])
    assert actual == pytest.approx(compute_t_interval(first_response_times))


def build_delay_recording(slope):
    """Return trials in which each step of delay costs `0.2 * slope` accuracy and `slope` steps of response time."""
    rng = np.random.default_rng(0)
    delays = rng.integers(0, 3, EPISODE_COUNT)
    times = np.arange(STEP_COUNT)
    last_steps = 2 + delays + slope * delays + rng.integers(0, 2, EPISODE_COUNT)
    is_trial_end = times == last_steps[:, None]
    phases = np.where(times > last_steps[:, None], -1, 1 + (times >= 2 + delays[:, None]))
    is_correct = rng.random(EPISODE_COUNT) < 0.9 - 0.2 * slope * delays
    return build_recording(
        delay=delays,
        phase=phases,
        trial_end=is_trial_end,
        answered=is_trial_end,
        correct=is_trial_end & is_correct[:, None],
    )


@pytest.mark.parametrize("slope", [0, 1])
def test_by_delay_recovers_accuracy(slope):
    table = study.by_delay(build_delay_recording(slope))
    np.testing.assert_allclose(table["accuracy"]["mean"], 0.9 - 0.2 * slope * np.arange(3), atol=0.08)


@pytest.mark.parametrize("slope", [0, 1])
def test_by_delay_recovers_response_time(slope):
    table = study.by_delay(build_delay_recording(slope))
    np.testing.assert_allclose(table["response_time"]["mean"], 1.5 + slope * np.arange(3), atol=0.12)


def test_gaze_paths_give_transitions_per_episode():
    gaze = np.zeros((*RECORDING_SHAPE, 2), int)
    gaze[::2, 3:, 0] = -1
    paths = study.gaze_paths(build_recording(phase=np.zeros(RECORDING_SHAPE, int), gaze=gaze))
    rates = paths.set_index(["phase", "row", "column", "to_row", "to_column"]).rate.to_dict()
    assert rates == {(0, 0, 0, 0, 0): 7, (0, -1, 0, -1, 0): 4.5, (0, 0, 0, -1, 0): 0.5}


def test_random_gaze_has_no_preferred_saccade():
    gaze = np.random.default_rng(0).integers(-1, 2, (*RECORDING_SHAPE, 2))
    paths = study.gaze_paths(build_recording(phase=np.zeros(RECORDING_SHAPE, int), gaze=gaze))
    saccade_rates = paths.query("row != to_row").rate
    assert saccade_rates.max() < 2 * saccade_rates.min()


def test_through_trial_excludes_episodes_that_have_ended():
    rng = np.random.default_rng(0)
    times = np.arange(STEP_COUNT)
    is_live = times < rng.integers(1, STEP_COUNT, (EPISODE_COUNT, 1))
    signal = (times == 3) + rng.normal(0, 0.3, RECORDING_SHAPE)
    data = build_recording(live=is_live, ambiguity=np.where(is_live, signal, np.nan))

    table = study.through_trial(data, "ambiguity")

    assert len(table) == STEP_COUNT - 1
    np.testing.assert_allclose(table["mean"], table.index == 3, atol=0.12)


def test_unknown_variable_is_rejected():
    with pytest.raises(gemjax.InputError, match="no 'cycles'"):
        study.through_trial(build_recording(), "cycles")
