"""The scripted foragers."""

import functools

import jax
import numpy as np
import pytest

from gemjax.tasks.foraging.env import Foraging
from gemjax.tasks.foraging.players import IdealForager, NavigationGrid, Wanderer, play_episode


def compute_mean_return(env, player):
    keys = jax.random.split(jax.random.key(0), 40)
    rewards = jax.jit(jax.vmap(functools.partial(play_episode, env, env.default_params, player)))(keys)
    return np.asarray(rewards).sum(1).mean()


@pytest.mark.long
def test_ideal_forager_gets_twice_the_return_of_memoryless_forager():
    env = Foraging()
    params = env.default_params
    ideal_return = compute_mean_return(env, IdealForager(env, params, NavigationGrid.from_env(env, params)))
    wanderer_return = compute_mean_return(env, Wanderer(wall_margin=2.9, turn_probability=0.0))
    assert 10 < wanderer_return < ideal_return / 2
    assert ideal_return < env.settings.sites * params.steps / params.regrow
