"""GEM's whole update, with deliberation and replay: on one device, on four, and in an accelerator's form."""

from unittest import mock

import jax
import numpy as np
import pytest
from backends import patch_backend
from helpers import EXAMPLE_PLUGINS, SMALL_OVERRIDES
from train_states import (
    RAW_GRADIENT_OVERRIDES,
    assert_same_gradient,
    create_members,
    flatten_tree,
    get_adam_state,
    train_members,
    train_new_members,
)

import gemjax
from gemjax.training import minibatches
from gemjax.training.agent_runner import AgentRunner
from gemjax.training.trainer import Trainer

pytestmark = [pytest.mark.cpu, pytest.mark.long, pytest.mark.fresh_programs]

MEMBER_COUNT = 3  # odd, so that four devices split the environments and not the members
ENV_COUNT = 24
ADAM_DECAY = 0.9
WORLD_MODEL_LOSSES = ("fovea", "belief", "remapping", "transition", "reward")


def compile_trainer(backend, device_count):
    """Return a trainer of `dms` with the plugin memory `averages`. One CPU device uses microbatches of 4."""
    overrides = {"seeds": MEMBER_COUNT, "devices": device_count, "train.num_envs": ENV_COUNT, "agent.averages.width": 4}
    config = gemjax.load_config("dms", SMALL_OVERRIDES, overrides, plugins=EXAMPLE_PLUGINS)
    with patch_backend(backend), mock.patch.multiple(minibatches, MIN_MICROBATCH_ENVS=4, MIN_MICROBATCH_STEPS=64):
        trainer = Trainer(config)
        _ = trainer.compiled_program  # the first access compiles it
    return trainer


@pytest.fixture(scope="module")
def cpu_trainer():
    return compile_trainer("cpu", device_count=1)


@pytest.fixture(scope="module")
def accelerator_trainer():
    """Its program has members under `vmap`, whole minibatches, no barriers, and deliberation in every environment."""
    return compile_trainer("gpu", device_count=1)


@pytest.fixture(scope="module")
def one_device_members(cpu_trainer):
    return train_new_members(cpu_trainer, 2, RAW_GRADIENT_OVERRIDES)


@pytest.fixture(scope="module")
def four_device_members():
    trainer = compile_trainer("cpu", device_count=4)
    assert trainer.layout.shard.count == 4
    return train_new_members(trainer, 2, RAW_GRADIENT_OVERRIDES)


def test_gradient_reaches_most_params(one_device_members):
    gradient = flatten_tree(get_adam_state(one_device_members).mu)
    assert np.count_nonzero(gradient) > 0.8 * gradient.size


def test_gradient_on_four_devices_equals_gradient_on_one(four_device_members, one_device_members):
    assert_same_gradient(four_device_members, one_device_members, tolerance=1e-4)


def test_trial_count_on_four_devices_equals_count_on_one(four_device_members, one_device_members):
    expected = one_device_members.metric_totals["trials"]
    np.testing.assert_array_equal(four_device_members.metric_totals["trials"], expected)


def test_gradient_norm_on_four_devices_equals_norm_on_one(four_device_members, one_device_members):
    expected = one_device_members.metric_totals["gradient_norm"]
    np.testing.assert_allclose(four_device_members.metric_totals["gradient_norm"], expected, rtol=1e-4)


def train_with_habits(trainer):
    """Return members after two updates with an actor that is confident enough to skip deliberation in some states."""
    members = create_members(trainer)
    members.agent_state.params["controller"]["outputs"]["kernel"] *= 100
    return train_members(trainer, members, 2, RAW_GRADIENT_OVERRIDES, "agent.deliberation.habit=0.75")


@pytest.fixture(scope="module")
def cpu_members(cpu_trainer):
    return train_with_habits(cpu_trainer)


@pytest.fixture(scope="module")
def accelerator_members(accelerator_trainer):
    return train_with_habits(accelerator_trainer)


def test_accelerator_program_runs_same_deliberation_cycles(accelerator_members, cpu_members):
    cpu_cycle_totals = cpu_members.metric_totals["cycles"]
    cycles_per_decision = cpu_cycle_totals.mean() / 2
    assert 1 < cycles_per_decision < 6  # some decisions are habits, and some are not
    np.testing.assert_allclose(cpu_cycle_totals, accelerator_members.metric_totals["cycles"], rtol=0.01)


def test_accelerator_program_computes_same_gradient(accelerator_members, cpu_members):
    assert_same_gradient(accelerator_members, cpu_members, tolerance=1e-3)


@pytest.fixture(scope="module", params=["cpu_trainer", "accelerator_trainer"])
def adam_states(request):
    """Adam's state before and after an update that has no reward, no bonus and no loss but PPO's."""
    trainer = request.getfixturevalue(request.param)
    zero_weights = {f"agent.sgm.{name}_weight": 0 for name in WORLD_MODEL_LOSSES}
    zero_weights |= {"agent.replay.weight": 0, "agent.curiosity.weight": 0, "task.reward_correct": 0}
    members_before = train_new_members(trainer, 1)
    members_after = train_members(trainer, members_before, 1, zero_weights)
    return get_adam_state(members_before), get_adam_state(members_after)


def test_update_without_reward_takes_every_on_policy_and_replay_step(adam_states):
    before, after = adam_states
    assert (after.count - before.count).tolist() == MEMBER_COUNT * [2 + 4]


def test_ppo_gradient_reaches_plugin_memory(adam_states):
    before, after = adam_states
    decay = ADAM_DECAY ** (after.count[0] - before.count[0])
    moments_without_gradient = decay * flatten_tree(before.mu["faculties"]["averages"])
    moments = flatten_tree(after.mu["faculties"]["averages"])
    assert not np.allclose(moments, moments_without_gradient, rtol=1e-3, atol=1e-9)


@pytest.fixture(scope="module")
def members_before_scale_change(cpu_trainer):
    """Members with a full replay buffer, and a critic whose values are near the value scale."""
    members = train_new_members(cpu_trainer, 12)
    members.agent_state.params["controller"]["outputs"]["bias"][:, 0] = 1  # column 0 is the critic
    return members


@pytest.fixture(scope="module")
def members_after_scale_change(cpu_trainer, members_before_scale_change):
    """The scale follows the second highest peak, so it changes in the second update with a tripled reward."""
    return train_members(cpu_trainer, members_before_scale_change, 2, "task.reward_correct=3", "train.lr=1e-20")


def test_value_scale_rises_with_reward(members_before_scale_change, members_after_scale_change):
    previous_scale = members_before_scale_change.agent_state.normaliser.value_scale
    assert (members_after_scale_change.agent_state.normaliser.value_scale > 2 * previous_scale).all()


def test_scale_change_empties_replay_buffer(members_before_scale_change, members_after_scale_change):
    assert members_before_scale_change.replay_buffer.priority.all()
    assert not members_after_scale_change.replay_buffer.priority.any()


def test_scale_change_preserves_values_in_task_units(
    cpu_trainer, members_before_scale_change, members_after_scale_change
):
    @jax.jit
    @jax.vmap
    def compute_values(agent_state, memory, percept):
        runner = AgentRunner.from_config(cpu_trainer.config, cpu_trainer.task, {}, agent_state)
        keys = jax.random.split(jax.random.key(0), ENV_COUNT)
        return runner.appraise_percept(memory, percept, keys).value * agent_state.normaliser.value_scale

    envs = members_before_scale_change.envs
    # `last_reward` is the only input that is divided by the value scale.
    percept = envs.percept.replace(last_reward=np.zeros_like(envs.percept.last_reward))
    expected = compute_values(members_before_scale_change.agent_state, envs.memory, percept)
    actual = compute_values(members_after_scale_change.agent_state, envs.memory, percept)
    np.testing.assert_allclose(actual, expected, rtol=1e-4)
