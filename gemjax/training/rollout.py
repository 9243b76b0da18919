"""Collecting a rollout, and computing PPO's targets from it."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.agents.interface import Appraisal, MemoryState, Percept, Segment
from gemjax.modules.recurrence import apply_masked, clear_by_mask, select_by_mask
from gemjax.runtime.types import PRNGKey
from gemjax.runtime.xla_hints import annotate_phase
from gemjax.training.advantages import compute_advantages
from gemjax.training.agent_runner import AgentRunner, Transition
from gemjax.training.shard import Shard
from gemjax.training.state import EnvBatch

ADVANTAGE_EPSILON = 1e-8  # added to the standard deviation of the advantages, to avoid dividing by zero

type TruncationAppraisal = tuple[Appraisal, Array]
"""The appraisal of a truncated episode's final percept, and the drift in its value. Both are zero on other steps."""


class Rollout(struct.PyTreeNode):
    """The steps that one update learns from. The leading axes of all fields are `[T, B]`.

    Attributes:
        transitions: The steps.
        next_appraisal: The appraisal of the state that each step reached. Its value is zero after a termination.
        truncation_drift: At a truncation, the part of that value that is due to the memory's last step. It is None if
            the task does not bootstrap.
    """

    transitions: Transition
    next_appraisal: Appraisal
    truncation_drift: Array | None

    @property
    def segment(self) -> Segment:
        """The part of the rollout that the agent learns from, not normalised."""
        transitions = self.transitions
        return Segment(
            percept=transitions.percept,
            action=transitions.action,
            reward=transitions.outcome.reward,
            terminated=transitions.outcome.terminated,
            extras=transitions.decision.extras,
            felt=self.next_appraisal.felt,
        )


class PPOTargets(struct.PyTreeNode):
    """The quantities that stay fixed during PPO's epochs. Each is `[T, B]`.

    Attributes:
        log_prob: The log probability of each action under the policy that chose it.
        advantage: The advantages, centred over the whole rollout and divided by their standard deviation, or by
            `train.advantage_floor` if that is larger.
        value: The critic's regression target.
    """

    log_prob: Array
    advantage: Array
    value: Array


@annotate_phase("acting")
def collect_rollout(
    runner: AgentRunner, envs: EnvBatch, keys: PRNGKey, is_active: Array | bool = True
) -> tuple[EnvBatch, Rollout]:
    """Run the agent in every environment for T steps.

    Args:
        runner: The member's runner.
        envs: The environments, with the agent's memory.
        keys: The keys from `split_step_keys`, `[T, B, 3]`.
        is_active: False if the caller discards the result. Environments on the host are then not stepped.

    Returns:
        The environments after the last step, and the rollout.
    """
    active_mask = jnp.full(len(envs.is_complete_episode), is_active)

    def run_step(envs: EnvBatch, step_keys: PRNGKey) -> tuple[EnvBatch, tuple[Transition, TruncationAppraisal | None]]:
        next_envs, transition = runner.run_step(envs, step_keys, active_mask)
        truncation = None
        if runner.task.bootstrap:
            truncation = _appraise_truncations(runner, envs.memory, next_envs.memory, transition, step_keys[:, 0])
        next_envs, transition = runner.conclude_episodes(next_envs, transition)
        return next_envs, (transition, truncation)

    envs, step_outputs = jax.lax.scan(run_step, envs, keys)
    transitions, truncations = step_outputs
    last_appraisal = runner.appraise_percept(envs.memory, envs.percept, keys[0, :, 0])
    next_appraisal = _shift_appraisals(transitions, last_appraisal)
    if truncations is None:
        return envs, Rollout(transitions, next_appraisal, truncation_drift=None)
    truncation_appraisal, truncation_drift = truncations
    next_appraisal = select_by_mask(transitions.outcome.truncated, truncation_appraisal, next_appraisal)
    return envs, Rollout(transitions, next_appraisal, truncation_drift)


def _shift_appraisals(transitions: Transition, last_appraisal: Appraisal) -> Appraisal:
    """Return the next step's appraisal for each step. At an episode's end it is `final_appraisal`, or else zero."""
    next_appraisal = jax.tree.map(
        lambda steps, last: jnp.concatenate([steps[1:], last[None]]), transitions.decision.appraisal, last_appraisal
    )
    if transitions.final_appraisal is None:
        return clear_by_mask(next_appraisal, transitions.outcome.done)
    return select_by_mask(transitions.outcome.done, transitions.final_appraisal, next_appraisal)


def _appraise_truncations(
    runner: AgentRunner, memory: MemoryState, next_memory: MemoryState, transition: Transition, keys: PRNGKey
) -> TruncationAppraisal:
    """Return the final percept's appraisal, and the drift: its value with `next_memory` minus that with `memory`."""

    def appraise_batch(
        memory: MemoryState, next_memory: MemoryState, final_percept: Percept, first: Array, keys: PRNGKey
    ) -> TruncationAppraisal:
        # Both memories go through the agent as one batch, so that it is traced once.
        current_inputs = (next_memory, final_percept, keys)
        lagged_inputs = (memory, final_percept.replace(first=first), keys)
        inputs = jax.tree.map(lambda *pair: jnp.concatenate(pair), current_inputs, lagged_inputs)
        appraisals = runner.appraise_percept(*inputs)
        current_value, lagged_value = jnp.split(appraisals.value, 2)
        current_appraisal = jax.tree.map(lambda leaf: leaf[: len(keys)], appraisals)
        return current_appraisal, current_value - lagged_value

    appraisal = transition.decision.appraisal
    zeros = jax.tree.map(jnp.zeros_like, (appraisal, appraisal.value))
    inputs = (memory, next_memory, transition.final_percept, transition.percept.first, keys)
    return apply_masked(transition.outcome.truncated, appraise_batch, inputs, zeros)


def _compute_bootstrap_values(rollout: Rollout, shard: Shard) -> Array:
    """Return the value `[T, B]` of the state that each step reached.

    An agent that tracks time never trains on the step after the time limit. Its value there is an extrapolation, which
    bootstrapping would reinforce, so the mean drift over all truncations is subtracted.
    """
    if rollout.truncation_drift is None:
        return rollout.next_appraisal.value
    truncated = rollout.transitions.outcome.truncated
    drift_per_step, truncated_fraction = shard.all_reduce_mean((rollout.truncation_drift.mean(), truncated.mean()))
    return rollout.next_appraisal.value - jnp.where(truncated, drift_per_step / truncated_fraction, 0.0)


@annotate_phase("advantages")
def compute_targets(runner: AgentRunner, rollout: Rollout, shard: Shard) -> tuple[PPOTargets, Array]:
    """Compute PPO's targets from the agent's `learning_reward`, in units of the value scale.

    Args:
        runner: The runner that collected `rollout`.
        rollout: This shard's rollout, `[T, B]`.
        shard: This device's shard of the member's environments.

    Returns:
        The targets, and the variance of the advantages over all shards before they were standardised.
    """
    settings = runner.config.train
    transitions = rollout.transitions
    segment = runner.agent_state.normaliser.normalise_segment(rollout.segment, runner.task.spec)
    value = transitions.decision.appraisal.value
    advantage = compute_advantages(
        reward=runner.call_agent("learning_reward", segment, rollout.next_appraisal),
        value=value,
        next_value=_compute_bootstrap_values(rollout, shard),
        terminated=transitions.outcome.terminated,
        done=transitions.outcome.done,
        gamma=settings.gamma,
        gae_lambda=settings.gae_lambda,
    )
    centred_advantage = advantage - shard.all_reduce_mean(advantage.mean())
    advantage_variance = shard.all_reduce_mean((centred_advantage**2).mean())
    # Once the critic is nearly exact, dividing by the deviation alone would amplify the cost of one wasted step.
    assert settings.advantage_floor is not None
    advantage_scale = jnp.maximum(jnp.sqrt(advantage_variance), settings.advantage_floor) + ADVANTAGE_EPSILON
    targets = PPOTargets(
        log_prob=transitions.decision.policy.log_prob(transitions.action),
        advantage=centred_advantage / advantage_scale,
        value=value + advantage,
    )
    return targets, advantage_variance
