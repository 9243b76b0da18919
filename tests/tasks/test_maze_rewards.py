"""The cues of the choice maze, and the rewards of its ideal policy."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

from gemjax.tasks import maze


@pytest.fixture(scope="module")
def episodes():
    """The `cues` and the `best_value` of 200 episodes, and arrays `[episodes, T]` from the ideal policy's steps."""
    env = maze.ChoiceMaze()
    params = env.default_params.replace(risky=1.0)

    def run_episode(key):
        def run_step(state, _):
            action = maze.select_ideal_action(env, state, params)
            _, next_state, reward, _, info = env.step_env(key, state, action, params)
            is_correct = info["correct"] & info["trial_end"]
            return next_state, {"reward": reward, "is_correct": is_correct, "matches_drive": info["wanted"]}

        _, state = env.reset_env(key, params)
        _, steps = jax.lax.scan(run_step, state, length=22)
        return steps | {"best_value": env.compute_arm_values(state, params).max(), "cues": state.cues}

    keys = jax.random.split(jax.random.key(0), 200)
    return SimpleNamespace(**jax.device_get(jax.jit(jax.vmap(run_episode))(keys)))


def test_ideal_policy_completes_one_correct_trial(episodes):
    assert (episodes.is_correct.sum(1) == 1).all()


def test_best_arm_matches_drive(episodes):
    assert episodes.matches_drive[episodes.is_correct].all()


def test_reward_of_best_arm_equals_its_value(episodes):
    np.testing.assert_allclose(episodes.reward[episodes.is_correct], episodes.best_value, rtol=1e-6)


def test_arms_have_distinct_cues(episodes):
    assert {len(set(arm_cues)) for arm_cues in episodes.cues.tolist()} == {9}


def test_every_cue_can_appear_on_first_arm(episodes):
    assert len(np.unique(episodes.cues[:, 0])) == 21
