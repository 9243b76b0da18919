"""The world model's prediction of the reward."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gemjax.agents.gem.world_model import TransitionPrediction

REWARDS = np.array([1.0, -0.5, 0.1])


def create_prediction(reward_logits):
    return TransitionPrediction(
        periphery=None, presence_logit=None, termination_logit=None, reward_logits=reward_logits
    )


def test_minimum_of_reward_loss_predicts_mean_reward():
    def compute_loss(logits):
        return create_prediction(logits).compute_reward_loss(REWARDS).mean()

    def run_gradient_step(_, logits):
        return logits - jax.grad(compute_loss)(logits)

    logits = jax.lax.fori_loop(0, 500, run_gradient_step, jnp.zeros(3))
    assert float(create_prediction(logits).expected_reward) == pytest.approx(REWARDS.mean(), abs=1e-3)
