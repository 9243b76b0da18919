"""The memory of reward sites."""

import jax
import numpy as np
import pytest

from gemjax.agents.gem.faculties.space.goals import GoalMemory

FIRST_CONTENT = [1, 0]
SECOND_CONTENT = [0, 1]
BLANK = [0, 0]

record_visit_compiled = jax.jit(GoalMemory.record_visit)


def record_visit(goals, x, fovea, reward):
    """Return the updated memory and the mask of the new goal, after one step at the position `(x, 0)`."""
    inputs = (np.float32([[x, 0]]), np.float32([fovea]), np.float32([reward]), np.array([True]))
    goals, _, new_goal_mask = jax.device_get(record_visit_compiled(goals, *inputs))
    return goals, new_goal_mask


@pytest.fixture(scope="module")
def goals():
    """A full memory of two goals. The first was rewarded at x = 0, and then visited at x = 1 without a reward."""
    goals = GoalMemory.create_empty(batch_size=1, goal_count=2, fovea_size=2)
    visits = [
        (0, FIRST_CONTENT, 0),
        (0, FIRST_CONTENT, 1),
        (1, FIRST_CONTENT, 0),
        (1, SECOND_CONTENT, 2),
        (1, BLANK, 0),
    ]
    for x, fovea, reward in visits:
        goals, _ = record_visit(goals, x, fovea, reward)
    return goals


def test_goal_position_is_mean_of_visits_since_first_reward(goals):
    assert goals.position[0, :, 0].tolist() == [0.5, 1]


def test_goal_stores_its_reward(goals):
    assert goals.reward[0].tolist() == [1, 2]


def test_goal_age_counts_steps_since_reward(goals):
    assert goals.age[0].tolist() == [3, 1]


def test_new_goal_replaces_least_recently_rewarded_goal(goals):
    updated_goals, new_goal_mask = record_visit(goals, 9, FIRST_CONTENT, 1)
    assert new_goal_mask.tolist() == [[True, False]]
    assert updated_goals.position[0, 0, 0] == 9
