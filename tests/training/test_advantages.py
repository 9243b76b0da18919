"""Generalised advantage estimation."""

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gemjax.training.advantages import compute_advantages

STEP_COUNT = 7
GAMMA = 0.9
GAE_LAMBDA = 0.8

step_statuses = st.lists(
    st.sampled_from(["running", "terminated", "truncated"]), min_size=STEP_COUNT, max_size=STEP_COUNT
)


def sum_td_errors(reward, value, next_value, statuses):
    advantages = np.zeros(STEP_COUNT)
    for start in range(STEP_COUNT):
        for step in range(start, STEP_COUNT):
            bootstrap = 0 if statuses[step] == "terminated" else GAMMA * next_value[step]
            td_error = reward[step] + bootstrap - value[step]
            advantages[start] += (GAMMA * GAE_LAMBDA) ** (step - start) * td_error
            if statuses[step] != "running":
                break
    return advantages


@given(step_statuses, st.integers(0, 999))
def test_advantages_equal_discounted_sum_of_td_errors(statuses, seed):
    reward, value, next_value = np.random.default_rng(seed).normal(size=(3, STEP_COUNT))
    terminated = np.array(statuses) == "terminated"
    done = np.array(statuses) != "running"
    actual = jax.jit(compute_advantages)(reward, value, next_value, terminated, done, GAMMA, GAE_LAMBDA)
    np.testing.assert_allclose(actual, sum_td_errors(reward, value, next_value, statuses), atol=1e-5)
