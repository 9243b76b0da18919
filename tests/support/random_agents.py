"""Agents with random params, which are created without compiling the initialisers."""

import jax
import numpy as np

from gemjax.training.initialisation import Initialiser, create_empty_agent_state

PARAM_DEVIATION = 0.3  # about 1 / sqrt(width) with SMALL_OVERRIDES


def remove_member_axis(template):
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), template)


def create_random_agent(config):
    """Return the task of `config`, and one member's agent state with normally distributed params."""
    initialiser = Initialiser(config)
    param_types = remove_member_axis(initialiser.state_template.agent_state.params)
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda leaf: rng.normal(0, PARAM_DEVIATION, leaf.shape).astype(leaf.dtype), param_types)
    agent_state = create_empty_agent_state(config, initialiser.task.spec, seed=np.int32(0))
    return initialiser.task, agent_state.replace(params=params)
