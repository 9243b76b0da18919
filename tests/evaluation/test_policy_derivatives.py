"""A loaded policy has forward-mode and second derivatives, in float64."""

import jax
import numpy as np
import pytest
from derivative_checks import assert_derivatives_match_differences
from helpers import STORED_DIRECTORY

import gemjax


@pytest.mark.long
@pytest.mark.parametrize("run_name", ["gem-pixels", "gem-map", "gem-gate", "gem-box", "gru", "lstm"])
def test_decision_derivatives_equal_finite_differences(run_name):
    policy = gemjax.load_run(STORED_DIRECTORY / "9d23e11" / run_name).policy()
    rng = np.random.default_rng(0)

    def sample_observation():
        return jax.tree.map(lambda leaf: rng.uniform(0.1, 0.9, leaf.shape), policy.player.task.observation_types)

    def decide_twice(first_observation, second_observation, reward):
        """Return the outputs of the second step, so that the derivatives also pass through the memory."""
        _, state = policy.decide(policy.reset(jax.random.key(0)), first_observation)
        decision, _ = policy.decide(state, second_observation, reward)
        assert decision.appraisal.value.dtype == np.float64
        return decision.policy, decision.appraisal.value

    assert_derivatives_match_differences(decide_twice, sample_observation(), sample_observation(), np.array(0.3))
