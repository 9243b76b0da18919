"""The images of match-to-sample with `task.pixels`."""

import numpy as np
import pytest
from task_episodes import create_constant_policy, load_environment, play_episodes

from gemjax.tasks.dms import DMSAction

EPISODE_COUNT = 300
SHAPE_COUNT = 6


def observe_samples(first_shape):
    """Return the sample's flat outline in the fovea, and the flat periphery, with the gaze on the sample."""
    env, params = load_environment("dms_pixels", f"task.first_shape={first_shape}")
    episodes = play_episodes(env, params, create_constant_policy(DMSAction.UP), EPISODE_COUNT, step_count=2)
    observation = episodes.observation
    outlines = observation["fovea"][:, 1].max(-1).round(3).reshape(EPISODE_COUNT, -1)
    return outlines, observation["periphery"][:, 1].reshape(EPISODE_COUNT, -1)


@pytest.mark.parametrize("first_shape", [0, SHAPE_COUNT])
def test_periphery_does_not_depend_on_colour(first_shape):
    outlines, peripheries = observe_samples(first_shape)
    assert len(np.unique(np.c_[outlines, peripheries], axis=0)) == SHAPE_COUNT


def test_first_shape_selects_disjoint_shapes():
    outlines = np.concatenate([observe_samples(first_shape)[0] for first_shape in (0, SHAPE_COUNT)])
    assert len(np.unique(outlines, axis=0)) == 2 * SHAPE_COUNT
