"""The loss on one minibatch, which is PPO's objective plus the agent's own losses, and its gradient."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.agents.interface import MemoryState, Segment, Unrolled
from gemjax.modules.distributions import Categorical, constrain_policy
from gemjax.runtime.types import ParamTree, PRNGKey
from gemjax.runtime.xla_hints import annotate_phase
from gemjax.training.agent_runner import AgentRunner
from gemjax.training.rollout import PPOTargets

LossTerms = dict[str, Array]
"""Scalar losses and diagnostics, by their names in the training log."""
PPO_METRIC_NAMES = ("loss", "loss/policy", "loss/value", "entropy", "kl", "gradient_norm")


class Minibatch(struct.PyTreeNode):
    """The data of one gradient step.

    Attributes:
        memory: The agent's memory at the start of the on-policy rollout, `[B, ...]`.
        segment: The normalised segment, `[T, B, ...]`.
        targets: PPO's targets, `[T, B]`.
        keys: The keys for `Agent.unroll`, `[B]`.
        is_on_policy: A scalar that is false if `segment` comes from the replay buffer.
    """

    memory: MemoryState
    segment: Segment
    targets: PPOTargets
    keys: PRNGKey
    is_on_policy: Array


def compute_losses(params: ParamTree, runner: AgentRunner, batch: Minibatch) -> tuple[LossTerms, LossTerms]:
    """Unroll the agent over a minibatch, and compute every loss.

    A replayed segment is off-policy, so only the agent's own losses train on it.

    Args:
        params: The params to evaluate, in place of the runner's.
        runner: The member's runner.
        batch: The minibatch.

    Returns:
        PPO's terms, and the agent's own losses. In the first, `loss` is PPO's clipped objective plus the agent's
        `policy_losses`, or zero for a replayed segment. The total to minimise is that `loss` plus all of the second.
    """
    runner = dataclasses.replace(runner, agent_state=runner.agent_state.replace(params=params))
    unrolled = runner.call_agent("unroll", batch.memory, batch.segment, batch.keys)
    return _compute_ppo_terms(runner, unrolled, batch), _average_agent_losses(unrolled, batch)


def _compute_ppo_terms(runner: AgentRunner, unrolled: Unrolled, batch: Minibatch) -> LossTerms:
    """Return the terms that apply only on-policy, with their weighted total as `loss`."""
    settings = runner.config.train
    targets = batch.targets
    policy = constrain_policy(unrolled.policy, runner.task.spec, batch.segment.percept.mask)
    log_ratio = jnp.where(batch.is_on_policy, policy.log_prob(batch.segment.action) - targets.log_prob, 0.0)
    ratio = jnp.exp(log_ratio)
    clipped_ratio = jnp.clip(ratio, 1 - settings.clip, 1 + settings.clip)

    policy_loss = -jnp.minimum(ratio * targets.advantage, clipped_ratio * targets.advantage).mean()
    value_loss = ((unrolled.value - targets.value) ** 2).mean()
    entropy = policy.entropy().mean()
    approximate_kl = (ratio - 1 - log_ratio).mean()
    ppo_loss = policy_loss + settings.value_weight * value_loss - settings.entropy * entropy
    if isinstance(policy, Categorical):
        assert settings.temperature is not None
        exploration_bonus = settings.temperature * policy.entropy() + settings.log_barrier * policy.mean_log_prob()
        ppo_loss -= runner.compute_decay(settings.exploration_halving) * (exploration_bonus / targets.scale).mean()
    agent_policy_losses = {f"loss/{name}": loss.mean() for name, loss in unrolled.policy_losses.items()}
    return {
        "loss": batch.is_on_policy * (ppo_loss + sum(agent_policy_losses.values())),
        "loss/policy": policy_loss,
        "loss/value": value_loss,
        "entropy": entropy,
        "kl": approximate_kl,
        **agent_policy_losses,
    }


def _average_agent_losses(unrolled: Unrolled, batch: Minibatch) -> LossTerms:
    """Return the mean of each of the agent's own losses."""
    # `batch.memory` does not belong to a replayed segment, so its steps count only from its first episode start.
    has_episode_started = jax.lax.cummax(jnp.int32(batch.segment.percept.first), 0).astype(bool)
    valid_mask = batch.is_on_policy | has_episode_started
    return {f"loss/{name}": (loss * valid_mask).mean() for name, loss in unrolled.losses.items()}


@annotate_phase("gradient")
def compute_gradient(
    params: ParamTree, runner: AgentRunner, batch: Minibatch
) -> tuple[ParamTree, LossTerms, LossTerms]:
    """Differentiate the total loss on a minibatch.

    Args:
        params: The params to differentiate at.
        runner: The member's runner.
        batch: The minibatch.

    Returns:
        The gradient, with the structure of `params`, and the results of `compute_losses`.
    """
    gradient, (ppo_terms, agent_losses) = jax.grad(_compute_total_loss, has_aux=True)(params, runner, batch)
    return gradient, ppo_terms, agent_losses


def _compute_total_loss(
    params: ParamTree, runner: AgentRunner, batch: Minibatch
) -> tuple[Array, tuple[LossTerms, LossTerms]]:
    """Return the scalar to minimise, with the results of `compute_losses` as auxiliary data."""
    ppo_terms, agent_losses = compute_losses(params, runner, batch)
    return ppo_terms["loss"] + sum(agent_losses.values()), (ppo_terms, agent_losses)
