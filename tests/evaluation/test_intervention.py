"""The effects of lesions, noise and greedy actions on a trained GEM."""

import pytest
from analysed_runs import TRAINED_GEM_PATH

import gemjax
from gemjax import study

pytestmark = pytest.mark.long

SAMPLE_PHASE, DELAY_PHASE, TARGET_PHASE = range(3)


@pytest.fixture(scope="module")
def gem_run():
    return gemjax.load_run(TRAINED_GEM_PATH)


@pytest.fixture(scope="module")
def intervened_recording(gem_run):
    return gemjax.record(gem_run, episodes=100, lesions=["timeline@targets", "gaze"], noise=0.5, greedy=True)


def measure_slot_drift(data):
    """Return the largest change of any slot between the first two steps of the delay."""
    return abs(data.slots.diff("time")[:, 4]).max()


def test_lesion_applies_only_in_its_phase(intervened_recording):
    phases = intervened_recording.phase.values
    is_timeline_active = abs(intervened_recording.timeline.values).sum(-1) > 0
    assert is_timeline_active[phases == DELAY_PHASE].all()
    assert not is_timeline_active[phases == TARGET_PHASE].any()


def test_gaze_lesion_recentres_the_gaze_only_after_delay_steps(intervened_recording):
    phases = intervened_recording.phase.values
    gaze = intervened_recording.gaze.values
    assert not gaze[:, 1:][phases[:, :-1] == DELAY_PHASE].any()
    assert gaze[phases == SAMPLE_PHASE].any()


def test_greedy_policy_is_deterministic(intervened_recording):
    max_probabilities = intervened_recording.policy.max("policy_unit").values
    assert (max_probabilities[intervened_recording.live.values] == 1).all()


def test_noise_makes_slots_drift_in_the_delay(intervened_recording):
    assert measure_slot_drift(intervened_recording) > 0.1


def test_slots_do_not_drift_without_noise(gem_run):
    assert measure_slot_drift(gemjax.record(gem_run, episodes=100)) < 0.1


def test_noise_is_not_added_to_empty_slots(intervened_recording):
    assert not intervened_recording.slots[:, 0].any()


def test_agent_without_actor_and_deliberation_answers_at_chance(gem_run):
    trials = study.play_trials(gem_run, episodes=4000, lesions=["actor", "deliberation"])
    assert trials.query("answered").correct.mean() == pytest.approx(0.5, abs=0.025)
