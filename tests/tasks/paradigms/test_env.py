"""The paradigms' scores, costs and labels, under policies that ignore the stimuli."""

import numpy as np
import pytest
from task_episodes import create_constant_policy, load_environment, play_episodes

EPISODE_COUNT = 600
WAIT_ACTION = 0
KEY_PRESETS = ["change_detection", "serial_recognition", "bisection"]


def play_constant_action(action, preset, *overrides, **changed_params):
    env, params = load_environment(preset, *overrides)
    return play_episodes(env, params.replace(**changed_params), create_constant_policy(action), EPISODE_COUNT)


@pytest.mark.parametrize("preset", KEY_PRESETS)
def test_constant_key_scores_chance(preset):
    assert play_constant_action(2, preset).select_trials()["correct"].mean() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("preset", KEY_PRESETS)
def test_key_press_before_probe_is_penalised(preset):
    env, _ = load_environment(preset)
    episodes = play_constant_action(2, preset)
    before_probe_mask = episodes.live_mask & (episodes.labels["phase"] != env.phase_names.index("probe"))
    assert episodes.labels["early"][before_probe_mask].all()
    np.testing.assert_allclose(episodes.reward[before_probe_mask], -0.2, rtol=1e-5)


def test_timeout_is_unanswered_and_incorrect():
    trials = play_constant_action(WAIT_ACTION, "change_detection").select_trials()
    assert len(trials["answered"]) == EPISODE_COUNT
    assert not trials["answered"].any()
    assert not trials["correct"].any()


def test_timeout_gets_error_reward_and_time_cost():
    episodes = play_constant_action(WAIT_ACTION, "change_detection", reward_error=-1.0)
    np.testing.assert_allclose(episodes.returns, -1 - 10 * 0.01, atol=1e-5)


@pytest.fixture(scope="module")
def estimation_trials():
    """Trials of delayed estimation in which the reported angle is always pi / 2."""
    return play_constant_action({"point": np.float32([0, 2]), "report": 1}, "delayed_estimation").select_trials()


def test_estimation_error_is_report_minus_answer(estimation_trials):
    expected_errors = np.pi / 2 - estimation_trials["answer"]
    np.testing.assert_allclose(np.exp(1j * estimation_trials["error"]), np.exp(1j * expected_errors), atol=1e-5)


def test_estimation_reward_falls_linearly_with_error(estimation_trials):
    np.testing.assert_allclose(estimation_trials["reward"], 1 - abs(estimation_trials["error"]) / np.pi, atol=1e-5)


def test_constant_estimate_scores_chance(estimation_trials):
    env, _ = load_environment("delayed_estimation")
    assert estimation_trials["correct"].mean() == pytest.approx(env.chance, abs=0.05)


@pytest.fixture(scope="module")
def three_back_trials():
    """Column `n` of the label `history` is the colour of the item `n` trials back."""
    return play_constant_action(1, "n_back", "task.back=3", "task.response_steps=1").select_trials()


def test_n_back_answer_is_match_with_item_n_back(three_back_trials):
    history = three_back_trials["history"]
    np.testing.assert_array_equal(three_back_trials["answer"], history[:, 0] == history[:, 3])


def test_n_back_lure_matches_only_adjacent_item(three_back_trials):
    history = three_back_trials["history"]
    match_mask = history == history[:, :1]
    expected_lures = (match_mask[:, 2] | match_mask[:, 4]) & ~match_mask[:, 3]
    assert expected_lures.any()
    np.testing.assert_array_equal(three_back_trials["lure"], expected_lures)
