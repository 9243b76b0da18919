"""Each of GEM's switches changes the program, and a disabled part leaves nothing in the training state."""

import functools

import jax
import numpy as np
import pytest
from helpers import SMALL_OVERRIDES
from random_agents import remove_member_axis

import gemjax
from gemjax.training import ppo
from gemjax.training.agent_runner import AgentRunner, split_step_keys
from gemjax.training.initialisation import Initialiser
from gemjax.training.rollout import collect_rollout, compute_targets
from gemjax.training.shard import Shard

PARTS = ["location", "content", "timeline", "sgm", "curiosity", "deliberation", "replay"]
SWITCH_OVERRIDES = [
    *(f"agent.{part}.enabled=false" for part in PARTS),
    *(f"agent.content.{name}=off" for name in ("competition", "decay_time", "refresh", "attention", "similarity")),
    *(f"agent.deliberation.{name}=off" for name in ("trace", "threshold", "habit")),
    "agent.sgm.stochastic=false",
]
STATE_PATH_FRAGMENTS = {
    "location": "['recurrent']",
    "content": ".strength",
    "timeline": "['timeline']",
    "sgm": "['world_model']",
    "replay": ".replay_buffer",
}


@functools.cache
def create_initialiser(*overrides):
    return Initialiser(gemjax.load_config("dms", SMALL_OVERRIDES, overrides))


def lower_losses(*overrides):
    """Return the text of a program that collects one rollout and computes its losses. Unused operations are omitted."""
    initialiser = create_initialiser(*overrides)
    config = initialiser.config

    def compute_rollout_losses(member):
        keys = jax.random.split(jax.random.key(0), config.train.num_envs)
        runner = AgentRunner.from_config(config, initialiser.task, {}, member.agent_state)
        _, rollout = collect_rollout(runner, member.envs, split_step_keys(keys, config.train.rollout))
        targets, _ = compute_targets(runner, rollout, Shard())
        batch = ppo.Minibatch(member.envs.memory, rollout.segment, targets, keys, is_on_policy=np.True_)
        return ppo.compute_losses(member.agent_state.params, runner, batch)

    return jax.jit(compute_rollout_losses).lower(remove_member_axis(initialiser.state_template)).as_text()


def join_state_paths(*overrides):
    """Return the paths of all arrays in the training state, as one string."""
    state_template = create_initialiser(*overrides).state_template
    return " ".join(jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(state_template))


@pytest.fixture(scope="module")
def default_program():
    return lower_losses()


@pytest.mark.parametrize("override", SWITCH_OVERRIDES)
def test_switch_changes_program(override, default_program):
    assert lower_losses(override) != default_program


@pytest.mark.parametrize("part", STATE_PATH_FRAGMENTS)
def test_disabled_part_has_no_state(part):
    assert STATE_PATH_FRAGMENTS[part] in join_state_paths()
    assert STATE_PATH_FRAGMENTS[part] not in join_state_paths(f"agent.{part}.enabled=false")
