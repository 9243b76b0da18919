"""The gradient steps with optax transformations that select a part of the parameter tree."""

import jax
import numpy as np
import optax
import pytest
from helpers import load_quick_config
from train_states import create_members, flatten_tree, get_first_member

from gemjax.training import learning
from gemjax.training.agent_runner import AgentRunner
from gemjax.training.rollout import collect_rollout, compute_targets
from gemjax.training.shard import Shard
from gemjax.training.trainer import Trainer
from gemjax.training.update import derive_update_keys


def create_masked_optimiser(runner):
    frozen_mask = {"encoder": True, "controller": False}
    return optax.chain(optax.adam(0.01), optax.masked(optax.set_to_zero(), frozen_mask))


def create_partitioned_optimiser(runner):
    transforms = {"frozen": optax.set_to_zero(), "trained": optax.adam(0.01)}
    return optax.partition(transforms, {"encoder": "frozen", "controller": "trained"})


@pytest.fixture(scope="module")
def trainer():
    return Trainer(load_quick_config("agent.kind=mlp", "task.id=Steady-toy"))


@pytest.fixture(scope="module")
def member(trainer):
    return get_first_member(create_members(trainer))


@pytest.fixture(scope="module")
def runner(trainer, member):
    return AgentRunner.from_config(trainer.config, trainer.task, {}, member.agent_state)


@pytest.fixture(scope="module")
def gradient_inputs(runner, member):
    """A rollout, its targets, and the keys of the gradient steps."""

    @jax.jit
    def collect_inputs(member):
        rollout_keys, gradient_keys = derive_update_keys(runner.config, member, Shard())
        _, rollout = collect_rollout(runner, member.envs, rollout_keys)
        targets, _ = compute_targets(runner, rollout, Shard())
        return rollout, targets, gradient_keys

    return collect_inputs(member)


@pytest.mark.parametrize(
    "create_optimiser", [create_masked_optimiser, create_partitioned_optimiser], ids=["masked", "partition"]
)
def test_optimiser_freezes_only_selected_params(runner, member, gradient_inputs, create_optimiser, monkeypatch):
    monkeypatch.setattr(learning, "create_optimiser", create_optimiser)
    initial_params = member.agent_state.params

    @jax.jit
    def train_params(member, rollout, targets, keys):
        member = member.replace(optimiser_state=create_optimiser(runner).init(initial_params))
        params, _, _ = learning.run_gradient_steps(runner, member, rollout, targets, keys, Shard())
        return params

    params = jax.device_get(train_params(member, *gradient_inputs))
    np.testing.assert_equal(params["encoder"], initial_params["encoder"])
    controller_change = flatten_tree(params["controller"]) - flatten_tree(initial_params["controller"])
    assert np.abs(controller_change).max() > 1e-3
