"""The revaluation and detour tasks. Each episode is played twice: preferring the left route, and the right route."""

import numpy as np
import pytest
from task_episodes import load_environment, play_episodes

EPISODE_COUNT = 500
STEPS_PER_WALK = 3
CHOICE_WALK = 3


def play_both_routes(change, *overrides):
    env, params = load_environment(
        "gymnax", "task.id=Routes-gemjax", f"task.change={change}", "task.length=2", *overrides
    )

    def play_route(route_index):
        def select_door(observation, state):
            return (state.door_indices[:, CHOICE_WALK] & 2) + route_index

        return play_episodes(env, params, select_door, EPISODE_COUNT)

    return play_route(0), play_route(1)


def get_door_masks(episodes):
    """Return the legal doors at the start of each walk, `[B, walks, doors]`."""
    return episodes.observation["action_mask"][:, ::STEPS_PER_WALK] > 0


@pytest.fixture(scope="module", params=["revaluation", "detour"])
def change(request):
    return request.param


@pytest.fixture(scope="module")
def training_episodes(change):
    return play_both_routes(change)


@pytest.fixture(scope="module")
def probe_episodes(change):
    return play_both_routes(change, "task.probe=true")


def test_episode_has_four_walks(training_episodes, probe_episodes):
    for episodes in (*training_episodes, *probe_episodes):
        np.testing.assert_array_equal(episodes.live_mask.sum(1), 4 * STEPS_PER_WALK)


def test_half_of_training_episodes_have_free_choice(training_episodes):
    left, _ = training_episodes
    is_free_choice = get_door_masks(left)[:, CHOICE_WALK].sum(-1) == 2
    assert 0.4 < is_free_choice.mean() < 0.6


def test_choice_does_not_affect_training_reward(training_episodes):
    left, right = training_episodes
    np.testing.assert_array_equal(left.reward, right.reward)


def test_probe_has_free_choice_only_between_unused_doors(probe_episodes):
    left, _ = probe_episodes
    door_masks = get_door_masks(left)
    assert (door_masks.sum(-1) == [1, 1, 1, 2]).all()
    assert not (door_masks[:, :CHOICE_WALK].any(1) & door_masks[:, CHOICE_WALK]).any()


def test_probe_answer_is_route_with_higher_reward(probe_episodes):
    left, right = probe_episodes
    np.testing.assert_array_equal(left.select_trials()["correct"], left.reward[:, -1] > right.reward[:, -1])


def test_constant_route_scores_chance_on_probe(probe_episodes):
    left, _ = probe_episodes
    assert 0.4 < left.select_trials()["correct"].mean() < 0.6


def test_reversed_label_marks_change_of_better_route(probe_episodes):
    left, _ = probe_episodes
    trials = left.select_trials()
    learning_routes = get_door_masks(left)[:, :2].argmax(-1) % 2
    learning_rewards = left.reward[:, STEPS_PER_WALK - 1 :: STEPS_PER_WALK][:, :2]
    was_right_better = learning_routes[np.arange(EPISODE_COUNT), learning_rewards.argmax(1)]
    is_left_better = trials["correct"]
    np.testing.assert_array_equal(trials["reversed"], was_right_better == is_left_better)
    assert 0.25 < trials["reversed"].mean() < 0.6
