"""Bootstrapping at the end of an episode."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import load_quick_config
from train_states import create_members, get_first_member

from gemjax.agents import Percept
from gemjax.training.agent_runner import AgentRunner, split_step_keys
from gemjax.training.rollout import collect_rollout, compute_targets
from gemjax.training.shard import Shard
from gemjax.training.trainer import Trainer

ENV_COUNT = 8
STEP_COUNT = 16
GAMMA = 0.9


def create_env_keys():
    return jax.random.split(jax.random.key(0), ENV_COUNT)


@pytest.fixture(scope="module")
def trainer():
    """A GRU on a task that pays 1 on every step, and is truncated after 5 steps."""
    return Trainer(load_quick_config("task.id=Clock-toy", f"train.gamma={GAMMA}"))


@pytest.fixture
def member(trainer):
    return get_first_member(create_members(trainer))


@pytest.fixture(scope="module")
def collect_with_targets(trainer):
    @jax.jit
    def collect_rollout_and_targets(member, termination_probability, advantage_floor=0.0):
        traced_settings = {"task.stop": termination_probability, "train.advantage_floor": advantage_floor}
        runner = AgentRunner.from_config(trainer.config, trainer.task, traced_settings, member.agent_state)
        _, rollout = collect_rollout(runner, member.envs, split_step_keys(create_env_keys(), STEP_COUNT))
        targets, _ = compute_targets(runner, rollout, Shard())
        return rollout, targets

    return collect_rollout_and_targets


def test_next_value_is_that_of_final_observation_with_memory_before_reset(trainer, member, collect_with_targets):
    rollout, _ = collect_with_targets(member, 0.1)
    outcome = jax.device_get(rollout.transitions.outcome)
    assert outcome.terminated.any()
    assert (outcome.done & ~outcome.terminated).any()

    runner = AgentRunner.from_config(trainer.config, trainer.task, {}, member.agent_state)

    def compute_next_value(memory, transition):
        memory, _ = runner.call_agent("act", memory, transition.percept, create_env_keys())
        final_percept = Percept(
            observation=transition.outcome.final_observation,
            last_action=transition.action,
            last_reward=transition.outcome.reward,
            first=jnp.zeros(ENV_COUNT, bool),
        )
        _, decision = runner.call_agent("act", memory, final_percept, create_env_keys())
        return memory, jnp.where(transition.outcome.terminated, 0, decision.appraisal.value)

    _, expected = jax.lax.scan(compute_next_value, member.envs.memory, rollout.transitions)
    np.testing.assert_allclose(rollout.next_appraisal.value, expected, atol=1e-6)


def test_infinite_horizon_value_is_fixed_point_of_targets_despite_time_limit(member, collect_with_targets):
    infinite_horizon_value = 1 / (1 - GAMMA)
    output_params = member.agent_state.params["controller"]["outputs"]
    output_params["kernel"][:, 0] = 0  # column 0 is the critic
    output_params["bias"][0] = infinite_horizon_value
    rollout, targets = collect_with_targets(member, 0.0)
    assert np.any(jax.device_get(rollout.transitions.outcome.done))
    np.testing.assert_allclose(targets.value, infinite_horizon_value, rtol=1e-5)


@pytest.mark.parametrize("floor_ratio", [0.0, 0.5, 4.0])
def test_advantages_are_divided_by_larger_of_deviation_and_floor(member, collect_with_targets, floor_ratio):
    rollout, targets = collect_with_targets(member, 0.1)
    advantage = np.asarray(targets.value - rollout.transitions.decision.appraisal.value)
    _, targets = collect_with_targets(member, 0.1, floor_ratio * float(advantage.std()))
    expected = (advantage - advantage.mean()) / (advantage.std() * max(floor_ratio, 1))
    np.testing.assert_allclose(targets.advantage, expected, atol=1e-5)
