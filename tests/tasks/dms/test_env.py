"""The match-to-sample environment: its phases, observations, rewards and chance level."""

import numpy as np
import pytest
from task_episodes import (
    create_constant_policy,
    create_sequence_policy,
    load_environment,
    play_episodes,
    play_ideal_dms_episodes,
)

from gemjax.tasks.dms import DMSAction, DMSPhase

EPISODE_COUNT = 4000
MAX_EPISODE_STEPS = 22
GAZE_ACTION_COUNT = 5  # waiting and the four saccades


def play_standard_task(policy, seed=0, **changed_params):
    env, params = load_environment("dms")
    return play_episodes(env, params.replace(**changed_params), policy, EPISODE_COUNT, seed=seed)


def play_random_actions(action_count, seed):
    actions = np.random.default_rng(seed).integers(action_count, size=(MAX_EPISODE_STEPS, EPISODE_COUNT))
    return play_standard_task(create_sequence_policy(actions), seed)


@pytest.fixture(scope="module")
def waiting_episodes():
    return play_standard_task(create_constant_policy(DMSAction.WAIT))


def test_phases_have_configured_durations(waiting_episodes):
    labels = waiting_episodes.labels
    durations = {phase: ((labels["phase"] == phase) & waiting_episodes.live_mask).sum(1) for phase in DMSPhase}
    np.testing.assert_array_equal(durations[DMSPhase.SAMPLE], 4)
    np.testing.assert_array_equal(durations[DMSPhase.DELAY], labels["delay"][:, 0])
    np.testing.assert_array_equal(durations[DMSPhase.TARGETS], 8)


def test_delay_is_uniform_from_2_to_10(waiting_episodes):
    frequencies = np.bincount(waiting_episodes.labels["delay"][:, 0]) / EPISODE_COUNT
    np.testing.assert_allclose(frequencies, [0, 0] + [1 / 9] * 9, atol=0.02)


def test_timeout_is_one_incorrect_trial_without_reward(waiting_episodes):
    trials = waiting_episodes.select_trials()
    assert len(trials["correct"]) == EPISODE_COUNT
    assert not waiting_episodes.labels["correct"].any()
    assert not waiting_episodes.returns.any()


def test_timeout_is_not_truncation(waiting_episodes):
    env, params = load_environment("dms")
    next_states = waiting_episodes.state.replace(time=waiting_episodes.state.time + 1)
    assert not np.any(env.is_truncated(next_states, params))


def test_key_press_is_ignored_until_targets_appear():
    episodes = play_standard_task(create_constant_policy(DMSAction.LEFT_KEY))
    np.testing.assert_array_equal(episodes.live_mask.sum(1), 5 + episodes.labels["delay"][:, 0])
    np.testing.assert_array_equal(episodes.returns, episodes.labels["side"][:, 0] == 0)


@pytest.fixture(scope="module")
def upward_gaze_episodes():
    return play_standard_task(create_constant_policy(DMSAction.UP))


@pytest.fixture(scope="module")
def leftward_gaze_episodes():
    """The delay is steps 4 and 5, and the targets appear on step 6."""
    return play_standard_task(create_constant_policy(DMSAction.LEFT), delay_max=2)


def test_fovea_shows_sample_only_while_gaze_is_on_it(upward_gaze_episodes):
    fovea = upward_gaze_episodes.observation["fovea"]
    assert not fovea[:, 0].any()
    np.testing.assert_array_equal(fovea[:, 3], upward_gaze_episodes.state.stimuli[:, 0, 0])
    assert not fovea[:, 4].any()


def test_periphery_shows_sample_relative_to_gaze(upward_gaze_episodes):
    periphery = upward_gaze_episodes.observation["periphery"][0]
    assert np.argwhere(periphery[0]).tolist() == [[1, 2]]
    assert np.argwhere(periphery[3]).tolist() == [[2, 2]]


def test_periphery_is_blank_during_delay(leftward_gaze_episodes):
    assert not leftward_gaze_episodes.observation["periphery"][:, 4:6].any()


def test_fovea_shows_target_at_gaze(leftward_gaze_episodes):
    left_target = leftward_gaze_episodes.state.stimuli[:, 0, 1]
    np.testing.assert_array_equal(leftward_gaze_episodes.observation["fovea"][:, 6], left_target)


def test_periphery_shows_targets_relative_to_gaze(leftward_gaze_episodes):
    assert np.argwhere(leftward_gaze_episodes.observation["periphery"][0, 6]).tolist() == [[2, 2], [2, 4]]


@pytest.mark.parametrize(
    ("actions", "expected_rewards"),
    [
        pytest.param([DMSAction.LEFT_KEY] * 6 + [DMSAction.WAIT] * 8, [-0.25] * 6 + [-0.5] * 8, id="early_key_press"),
        pytest.param([DMSAction.UP] + [DMSAction.WAIT] * 13, [0] * 4 + [-2] * 2 + [-0.5] * 8, id="broken_fixation"),
    ],
)
def test_costs_are_charged_on_each_step(actions, expected_rewards):
    policy = create_sequence_policy(actions)
    episodes = play_standard_task(policy, early_cost=0.25, time_cost=0.5, fixation_cost=2.0, delay_max=2)
    assert episodes.reward[0].tolist() == expected_rewards


@pytest.fixture(scope="module")
def distractor_episodes():
    return play_ideal_dms_episodes(*load_environment("dms", "task={distractors: 2, sensory_noise: 0.1}"), 300)


@pytest.fixture(scope="module")
def distractor_mask(distractor_episodes):
    """The steps of the delay on which the fovea shows a stimulus."""
    delay_mask = distractor_episodes.live_mask & (distractor_episodes.labels["phase"] == DMSPhase.DELAY)
    return delay_mask & distractor_episodes.observation["fovea"].any(-1)


def test_sensory_noise_is_absent_without_stimulus_at_gaze(distractor_episodes):
    observation = distractor_episodes.observation
    np.testing.assert_array_equal(observation["fovea"].any(-1), observation["periphery"][..., 2, 2])


def test_distractors_appear_at_gaze_during_delay(distractor_mask):
    distractor_counts = distractor_mask.sum(1)
    assert set(distractor_counts) <= {1, 2}
    assert distractor_counts.mean() > 1.9


def test_sensory_noise_has_configured_standard_deviation(distractor_episodes, distractor_mask):
    shown_mask = distractor_episodes.labels["shown"][distractor_mask]
    last_shown_indices = shown_mask.shape[1] - 1 - shown_mask[:, ::-1].argmax(-1)
    stimuli = distractor_episodes.labels["stimuli"][distractor_mask][np.arange(len(shown_mask)), last_shown_indices]
    noise = distractor_episodes.observation["fovea"][distractor_mask] - stimuli
    assert noise.std() == pytest.approx(0.1, rel=0.05)


@pytest.mark.long
def test_random_actions_score_46_6_percent():
    returns = [play_random_actions(len(DMSAction), seed).returns for seed in range(10)]
    assert np.mean(returns) == pytest.approx(0.466, abs=0.008)


def extract_decoder_inputs(episodes):
    """Return features of the observations after the sample, the targets' products with the sample, and the side."""
    labels = episodes.labels
    after_sample_mask = episodes.live_mask & (labels["phase"] > DMSPhase.SAMPLE)

    def compute_mean_fovea(column):
        gaze_mask = after_sample_mask & (labels["gaze"][..., 1] == column)
        fovea = episodes.observation["fovea"] * gaze_mask[..., None]
        return fovea.sum(1) / np.maximum(fovea.any(-1).sum(1, keepdims=True), 1)

    left = compute_mean_fovea(-1)
    right = compute_mean_fovea(1)
    periphery = (episodes.observation["periphery"] * after_sample_mask[..., None, None]).sum(1).reshape(len(left), -1)
    observed_features = np.c_[left, right, left**2, right**2, left * right, periphery, after_sample_mask.sum(1)]
    sample = labels["stimuli"][:, 0, 0]
    return observed_features, np.c_[left * sample, right * sample], 2.0 * labels["side"][:, 0] - 1


def compute_held_out_accuracy(features, signs):
    train_features, test_features = np.split(np.c_[features, np.ones(len(signs))], 2)
    train_signs, test_signs = np.split(signs, 2)
    weights = np.linalg.lstsq(train_features, train_signs, rcond=None)[0]
    return (np.sign(test_features @ weights) == test_signs).mean()


@pytest.mark.long
def test_side_is_decodable_only_with_sample():
    batches = [extract_decoder_inputs(play_random_actions(GAZE_ACTION_COUNT, seed)) for seed in range(5)]
    observed_features, sample_features, signs = map(np.concatenate, zip(*batches, strict=True))
    assert compute_held_out_accuracy(observed_features, signs) == pytest.approx(0.5, abs=0.015)
    assert compute_held_out_accuracy(np.c_[observed_features, sample_features], signs) > 0.6
