"""The categorical and Gaussian action distributions."""

import jax
import numpy as np
import pytest

from gemjax.modules.distributions import MIN_UNIFORM_NOISE, Categorical, Gaussian


@pytest.mark.parametrize(
    "policy",
    [Categorical(np.array([1.0, 0, -1])), Gaussian(np.arange(3.0), -np.ones(3))],
    ids=["categorical", "gaussian"],
)
def test_entropy_equals_mean_negative_log_prob_of_samples(policy):
    @jax.jit
    def compute_entropies(policy):
        noise = jax.random.uniform(jax.random.key(0), (40_000, 3), minval=MIN_UNIFORM_NOISE)
        return -policy.log_prob(policy.sample(noise)).mean(), policy.entropy()

    sampled_entropy, entropy = jax.device_get(compute_entropies(policy))
    assert sampled_entropy == pytest.approx(entropy, abs=0.02)
