"""The distribution over actions that have several discrete and continuous components."""

import jax
import numpy as np
import pytest

from gemjax.modules.distributions import MASKED_LOGIT, FactoredDistribution

MASKED_INDEX = 5
POLICY = FactoredDistribution(
    mean=np.float32([1, 0, -1, 3, 0.5, MASKED_LOGIT, 0]),
    log_std=np.full(7, -1, np.float32),
    group_indices=(0, 0, 0, -1, 2, 2, 2),
)


@pytest.fixture(scope="module")
def actions():
    def sample_actions():
        return POLICY.sample(jax.random.uniform(jax.random.key(0), (40_000, 7), minval=1e-7))

    return np.asarray(jax.jit(sample_actions)())


def test_entropy_is_mean_negative_log_probability_of_samples(actions):
    log_probabilities, entropy = jax.device_get(jax.jit(lambda x: (POLICY.log_prob(x), POLICY.entropy()))(actions))
    assert -log_probabilities.mean() == pytest.approx(entropy, abs=0.02)


def test_mean_action_is_mean_of_samples(actions):
    np.testing.assert_allclose(actions.mean(0, dtype=float), jax.jit(lambda: POLICY.mean_action)(), atol=0.01)


def test_masked_choice_is_never_sampled(actions):
    assert not actions[:, MASKED_INDEX].any()


def test_greedy_policy_samples_mode_of_each_component():
    action = jax.jit(lambda noise: POLICY.to_greedy().sample(noise))(np.full(7, 0.9, np.float32))
    assert action.tolist() == [1, 0, 0, 3, 1, 0, 0]
