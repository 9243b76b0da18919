"""The faculties that the world model's losses train."""

import jax
import numpy as np
import pytest
from helpers import SMALL_OVERRIDES
from random_agents import create_random_agent

import gemjax
from gemjax.training.agent_runner import AgentRunner, split_step_keys
from gemjax.training.rollout import collect_rollout

pytestmark = pytest.mark.long


def sample_leaf(rng, leaf_type):
    """Return floats that are uniform in [0, 1), or zeros for any other dtype, so that no episode ends."""
    if np.issubdtype(leaf_type.dtype, np.floating):
        return rng.random(leaf_type.shape, np.float32)
    return np.zeros(leaf_type.shape, leaf_type.dtype)


def has_nonzero_leaf(tree):
    return any(np.abs(leaf).max() > 0 for leaf in jax.tree.leaves(tree))


@pytest.fixture(scope="module")
def faculty_gradients():
    """The gradients of the world model's losses and of the value in the faculties' params, on a random segment."""
    config = gemjax.load_config("foraging", SMALL_OVERRIDES, "agent.sgm.enabled=true", "agent.space.cells=beside")
    task, agent_state = create_random_agent(config)
    keys = jax.random.split(jax.random.key(0), 2)

    def create_runner(params):
        return AgentRunner.from_config(config, task, {}, agent_state.replace(params=params))

    def collect_segment(params):
        runner = create_runner(params)
        _, rollout = collect_rollout(runner, runner.start_episodes(keys), split_step_keys(keys, 2))
        return rollout.segment

    rng = np.random.default_rng(0)
    segment_types = jax.eval_shape(collect_segment, agent_state.params)
    segment = jax.tree.map(lambda leaf: sample_leaf(rng, leaf), segment_types)

    @jax.jit
    @jax.grad
    def compute_gradient(params, segment, loss_weight, value_weight):
        runner = create_runner(params)
        unrolled = runner.call_agent("unroll", runner.call_agent("initial_memory", len(keys)), segment, keys)
        world_model_loss = unrolled.losses["transition"] + unrolled.losses["reward"]
        return (loss_weight * world_model_loss + value_weight * unrolled.value).sum()

    return {
        "world_model": compute_gradient(agent_state.params, segment, 1.0, 0.0)["faculties"],
        "value": compute_gradient(agent_state.params, segment, 0.0, 1.0)["faculties"],
    }


def test_world_model_losses_train_location_layer(faculty_gradients):
    assert has_nonzero_leaf(faculty_gradients["world_model"]["location"])


def test_world_model_losses_do_not_train_goal_attention(faculty_gradients):
    assert not any(np.any(leaf) for leaf in jax.tree.leaves(faculty_gradients["world_model"]["space"]))


def test_value_trains_goal_attention(faculty_gradients):
    assert has_nonzero_leaf(faculty_gradients["value"]["space"])
