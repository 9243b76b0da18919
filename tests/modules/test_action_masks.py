"""Applying a task's action mask to a policy."""

import jax
import numpy as np
import pytest

from gemjax.modules.distributions import Gaussian, constrain_policy, extract_action_mask
from gemjax.settings.task_spec import TaskSpec


def build_spec(mask_size, action_size, choice_counts, is_discrete=True):
    """Return the spec of a task whose observation is only the action mask."""
    return TaskSpec(
        observation_size=mask_size,
        fovea_size=mask_size,
        periphery_size=mask_size,
        action_size=action_size,
        discrete=is_discrete,
        entry_sizes=(("action_mask", mask_size),),
        choice_counts=choice_counts,
    )


@pytest.mark.parametrize(
    ("flags", "choice_counts", "expected"),
    [
        pytest.param([0, 0, 0], (), [1, 1, 1], id="empty"),
        pytest.param([0, 1, 0], (), [0, 1, 0], id="not_empty"),
        pytest.param([0, 1, 0, 0, 0], (2, 3), [0, 0, 0, 1, 1, 1], id="second_component_empty"),
    ],
)
def test_empty_mask_leaves_its_component_unconstrained(flags, choice_counts, expected):
    spec = build_spec(len(flags), len(expected), choice_counts)
    mask = jax.jit(lambda observation: extract_action_mask(observation, spec))(np.array(flags))
    assert mask.tolist() == expected


def test_policy_gradient_reaches_only_legal_choices_of_mixed_action():
    spec = build_spec(mask_size=3, action_size=4, choice_counts=(0, 3), is_discrete=False)
    action = np.float32([0.25, 1, 0, 0])

    def compute_log_probability(mean):
        mask = extract_action_mask(np.array([1, 0, 1]), spec)
        return constrain_policy(Gaussian(mean, np.zeros(4, np.float32)), spec, mask).log_prob(action)

    gradient = jax.jit(jax.grad(compute_log_probability))(np.zeros(4, np.float32))
    np.testing.assert_allclose(gradient, [0.25, 0.5, 0, -0.5], atol=1e-6)
