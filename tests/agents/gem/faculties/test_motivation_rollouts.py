"""The actions and the learning targets in rollouts of a GEM with the motivation faculty."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import SMALL_OVERRIDES

import gemjax
from gemjax.runtime.xla_hints import compile_with_hints
from gemjax.tasks import maze
from gemjax.training.agent_runner import AgentRunner, split_step_keys
from gemjax.training.initialisation import Initialiser
from gemjax.training.rollout import collect_rollout, compute_targets
from gemjax.training.shard import Shard

pytestmark = pytest.mark.long


def create_runner_and_envs(config):
    initialiser = Initialiser(config)
    member = jax.tree.map(lambda leaf: jnp.asarray(np.asarray(leaf)[0]), initialiser.create_members())
    return AgentRunner.from_config(config, initialiser.task, {}, member.agent_state), member.envs


def create_step_keys(config, step_count):
    return split_step_keys(jax.random.split(jax.random.key(0), config.train.num_envs), step_count)


@pytest.fixture(scope="module")
def run_maze_rollout():
    """A function that adds an offset to the task's rewards, and returns a rollout's `targets` and `transitions`."""
    overrides = ["task.length=1", "task.long=1", "agent.timeline.enabled=true"]
    config = gemjax.load_config("choice_maze", SMALL_OVERRIDES, overrides)
    runner, envs = create_runner_and_envs(config)

    @compile_with_hints
    def run_rollout(reward_offset):
        percept = envs.percept.replace(last_reward=jnp.full(config.train.num_envs, reward_offset))
        _, rollout = collect_rollout(runner, envs.replace(percept=percept), create_step_keys(config, 64))
        outcome = rollout.transitions.outcome
        transitions = rollout.transitions.replace(outcome=outcome.replace(reward=outcome.reward + reward_offset))
        targets, _ = compute_targets(runner, rollout.replace(transitions=transitions), Shard())
        return {"targets": targets, "transitions": transitions}

    return lambda reward_offset: SimpleNamespace(**jax.device_get(run_rollout(reward_offset)))


def test_targets_do_not_depend_on_task_reward(run_maze_rollout):
    jax.tree.map(np.testing.assert_array_equal, run_maze_rollout(5.0).targets, run_maze_rollout(0.0).targets)


def test_agent_takes_no_op_action_while_deciding(run_maze_rollout):
    transitions = run_maze_rollout(0.0).transitions
    deciding_mask = transitions.decision.extras["motivation"].is_deciding
    assert deciding_mask.any()
    assert transitions.action[deciding_mask][:, maze.NO_ACTION].all()


@pytest.fixture(scope="module")
def one_step_episodes():
    """A rollout of the hunger task in which every outcome arrives on the last step of an episode."""
    overrides = ["task.steps=1", "task.site_radius=0.3", "agent.space.enabled=false", "agent.sgm.enabled=true"]
    config = gemjax.load_config("hunger", SMALL_OVERRIDES, overrides, "train.stagger=false")
    runner, envs = create_runner_and_envs(config)

    @compile_with_hints
    def run_rollout():
        final_envs, rollout = collect_rollout(runner, envs, create_step_keys(config, 16))
        return {
            "reward": rollout.segment.reward,
            "felt": rollout.segment.felt,
            "learning_reward": runner.call_agent("learning_reward", rollout.segment, rollout.next_appraisal),
            "cues": final_envs.memory["motivation"].cues,
        }

    episodes = SimpleNamespace(**jax.device_get(run_rollout()))
    assert episodes.reward.sum() > 10  # otherwise the comparisons with `reward` would be trivial
    return episodes


def test_cues_learn_from_final_outcome(one_step_episodes):
    assert one_step_episodes.cues.experience.any()


def test_learning_reward_includes_final_outcome(one_step_episodes):
    np.testing.assert_allclose(one_step_episodes.learning_reward, one_step_episodes.reward, atol=1e-6)


def test_reward_target_of_world_model_includes_final_outcome(one_step_episodes):
    np.testing.assert_allclose(one_step_episodes.felt, one_step_episodes.reward, atol=1e-6)
