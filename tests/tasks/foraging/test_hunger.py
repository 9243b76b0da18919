"""Foraging with drives: the rewards of meals, and their effect on the drives."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

import gemjax
from gemjax.tasks.adapters.factory import create_task


@pytest.fixture(scope="module")
def walks():
    """Arrays `[episodes, T, ...]` from random actions. `drives` and `outcomes` are observed after each step."""
    config = gemjax.load_config("hunger", "task.site_radius=0.2", "task.satiation=0.2", "task.regrow=8")
    task = create_task(config.task)
    spec = task.spec

    def run_step(state, key):
        action = jax.nn.one_hot(jax.random.randint(key, (), 0, spec.action_size), spec.action_size)
        state, outcome = task.step_environment(key, state, action)
        return state, {
            "drives": outcome.observation[spec.get_entry_slice("drives")],
            "outcomes": outcome.observation[spec.get_entry_slice("outcomes")],
            "reward": outcome.reward,
            "matches_drive": outcome.labels["wanted"],
        }

    def run_episode(key):
        state, _ = task.reset_environment(key)
        _, steps = jax.lax.scan(run_step, state, jax.random.split(key, 100))
        return steps

    keys = jax.random.split(jax.random.key(0), 20)
    return SimpleNamespace(**jax.device_get(jax.jit(jax.vmap(run_episode))(keys)))


def test_reward_is_positive_exactly_at_meals(walks):
    np.testing.assert_array_equal(walks.reward > 0, walks.outcomes.any(-1))


def test_only_meal_that_matches_drive_exceeds_drive_floor(walks):
    assert walks.reward[~walks.matches_drive].max() <= 0.5
    assert 0.5 < walks.reward[walks.matches_drive].max() <= 1


def test_meal_that_matches_drive_lowers_it(walks):
    drive_changes = np.diff(walks.drives.sum(-1))
    assert (drive_changes[walks.matches_drive[:, :-1]] < 0).all()


def test_drives_range_from_0_to_1(walks):
    assert walks.drives.min() == 0
    assert walks.drives.max() == 1
