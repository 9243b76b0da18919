"""The interval timing task."""

import numpy as np
import pytest
from task_episodes import create_constant_policy, load_environment, play_episodes

LONG_ACTION = 1


@pytest.fixture(scope="module", params=[1, 4], ids=["scale_1", "scale_4"])
def scale(request):
    return request.param


@pytest.fixture(scope="module")
def episodes(scale):
    env, params = load_environment("gymnax", "task.id=IntervalTiming-gemjax", f"task.scale={scale}")
    return play_episodes(env, params, create_constant_policy(LONG_ACTION), 500)


@pytest.fixture(scope="module")
def intervals(episodes, scale):
    """The steps between each episode's two pulses, divided by `scale`."""
    pulse_steps = np.argwhere((episodes.observation[..., 0] == 1) & episodes.live_mask)[:, 1].reshape(-1, 2)
    return (pulse_steps[:, 1] - pulse_steps[:, 0]) / scale


def test_intervals_are_proportional_to_scale(intervals):
    assert set(intervals) == {3, 4, 5, 7, 8, 9}


def test_interval_determines_answer(episodes, intervals):
    np.testing.assert_array_equal(episodes.select_trials()["correct"], intervals > 6)


def test_episode_ends_at_prompt(episodes):
    np.testing.assert_array_equal(episodes.observation[..., 1] == 1, episodes.done)
