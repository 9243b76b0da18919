"""The exploration terms of PPO's loss."""

import jax
import numpy as np
import pytest
from helpers import load_quick_config
from train_states import create_members, get_first_member

from gemjax.modules.distributions import MASKED_LOGIT, Categorical
from gemjax.training import ppo
from gemjax.training.agent_runner import AgentRunner, split_step_keys
from gemjax.training.rollout import collect_rollout, compute_targets
from gemjax.training.shard import Shard
from gemjax.training.trainer import Trainer

ADVANTAGE_FLOOR = 10.0  # above the deviation of the advantages, so that it is their divisor


@pytest.fixture(scope="module")
def trainer():
    return Trainer(
        load_quick_config("agent.kind=mlp", "task.id=CartPole-v1", f"train.advantage_floor={ADVANTAGE_FLOOR}")
    )


@pytest.fixture(scope="module")
def compute_loss(trainer):
    """A function from the exploration settings and the update count to the loss of a policy of (0.2, 0.8)."""
    member = get_first_member(create_members(trainer))
    output_params = member.agent_state.params["controller"]["outputs"]
    output_params["kernel"][:] = 0
    output_params["bias"][1:] = np.log([0.2, 0.8])
    keys = jax.random.split(jax.random.key(0), trainer.config.train.num_envs)

    @jax.jit
    def compute_total(temperature, log_barrier, update_count):
        settings = {"train.temperature": temperature, "train.log_barrier": log_barrier}
        settings["train.exploration_halving"] = trainer.config.train.steps_per_update
        agent_state = member.agent_state.replace(update_count=update_count)
        runner = AgentRunner.from_config(trainer.config, trainer.task, settings, agent_state)
        _, rollout = collect_rollout(runner, member.envs, split_step_keys(keys, 4))
        targets, _ = compute_targets(runner, rollout, Shard())
        segment = agent_state.normaliser.normalise_segment(rollout.segment, trainer.task.spec)
        batch = ppo.Minibatch(member.envs.memory, segment, targets, keys, is_on_policy=np.True_)
        return ppo.compute_losses(agent_state.params, runner, batch)[0]["loss"]

    return compute_total


@pytest.mark.parametrize(("update_count", "decay"), [(0, 1), (1, 0.5), (3, 0.1)])
def test_exploration_bonus_is_in_units_of_value_scale_and_decays(compute_loss, update_count, decay):
    probabilities = np.array([0.2, 0.8])
    bonus = 3 * -(probabilities @ np.log(probabilities)) + 5 * np.log(probabilities).mean()
    loss_change = compute_loss(3.0, 5.0, update_count) - compute_loss(0.0, 0.0, update_count)
    assert loss_change == pytest.approx(-decay * bonus / ADVANTAGE_FLOOR, abs=1e-5)


def test_log_barrier_ignores_masked_actions():
    assert Categorical(np.array([0.0, MASKED_LOGIT, 0.0])).mean_log_prob() == pytest.approx(np.log(0.5))


def test_log_barrier_has_gradient_for_improbable_action():
    gradient = jax.grad(lambda logits: Categorical(logits).mean_log_prob())(np.array([0.0, -50.0], np.float32))
    np.testing.assert_allclose(gradient, [-0.5, 0.5], atol=1e-6)
