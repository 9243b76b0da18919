"""Deliberation: simulate candidate actions in the world model until one has a high enough advantage.

The source runs its generative cycles sequentially. The candidate of a cycle does not depend on the outcomes of earlier
cycles, so here all N cycles are simulated as one batch, and the stopping rule is applied afterwards.
"""

from typing import Protocol, cast

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from flax.typing import VariableDict
from jax import Array
from jax.lax import stop_gradient

from gemjax.agents.gem.hidden_state import FacultyStack, HiddenState
from gemjax.agents.gem.world_model import TransitionPrediction
from gemjax.modules.distributions import Categorical, Distribution, compute_gumbel_noise, sample_uniform_noise
from gemjax.modules.recurrence import apply_masked, select_by_mask
from gemjax.runtime.backend import is_cpu_backend
from gemjax.runtime.types import PRNGKey, PyTree
from gemjax.runtime.xla_hints import annotate_phase
from gemjax.settings.agents import GEMSettings
from gemjax.settings.task_spec import TaskSpec


class ImaginedStep(struct.PyTreeNode):
    """One sample of the step that follows an action.

    Attributes:
        prediction: The world model's prediction, from which the step was sampled.
        hidden: The hidden state after the step.
        bonus: The intrinsic reward for reaching `hidden`, `[...]`, or None if there is none.
    """

    prediction: TransitionPrediction
    hidden: HiddenState
    bonus: Array | None


class PlannerOutput(struct.PyTreeNode):
    """The result of deliberation on one step.

    Attributes:
        trace: The Hebbian trace of each action, `[..., A]`. It is zero for an action that was not simulated.
        cycle_count: The number of generative cycles that ran before deliberation stopped, `[...]`.
    """

    trace: Array
    cycle_count: Array


class GenerativeAgent(Protocol):
    """The members of a bound `GEM` that the planner uses. `GEM` imports this module, so it cannot be imported here."""

    @property
    def settings(self) -> GEMSettings:
        """The agent's settings."""

    @property
    def spec(self) -> TaskSpec:
        """The sizes of the task's observations and actions."""

    @property
    def gamma(self) -> float | Array:
        """The discount factor."""

    @property
    def faculties(self) -> FacultyStack:
        """The agent's faculties."""

    def control(self, hidden: HiddenState) -> tuple[Distribution, Array]:
        """Return the actor's policy and the critic's value.

        Args:
            hidden: A real or imagined hidden state.
        """

    def imagine(self, hidden: HiddenState, action: Array, noise: Array) -> ImaginedStep:
        """Return one sample of the step that follows an action.

        Args:
            hidden: A real or imagined hidden state.
            action: The action, `[..., A]`.
            noise: Uniform random numbers, `[..., 1 + faculties.draws]`.
        """

    def is_initializing(self) -> bool:
        """Return whether Flax is creating the params."""

    def unbind(self) -> tuple[nn.Module, VariableDict]:
        """Return an unbound copy of the module, and its variables."""


@annotate_phase("deliberation")
def run_deliberation(
    agent: GenerativeAgent, hidden: HiddenState, policy: Categorical, value: Array, keys: PRNGKey
) -> PlannerOutput:
    """Run the generative cycles of one step, in the environments where the policy is not a habit.

    On a CPU only those environments are computed. On an accelerator all are computed, and the others are masked.

    Args:
        agent: The bound agent.
        hidden: The hidden state, with the leading axis `[B]`.
        policy: The actor's policy, from which the candidates are sampled.
        value: The critic's value of `hidden`, `[B]`.
        keys: One random key for each environment, `[B]`.

    Returns:
        The traces `[B, A]` and the cycle counts `[B]`. Both are zero where the policy is a habit.
    """
    settings = agent.settings.deliberation
    is_deliberating = ~is_habit(policy.logits, settings.habit, hidden.inputs.mask)

    def run_cycles(
        agent: GenerativeAgent, hidden: HiddenState, logits: Array, value: Array, is_deliberating: Array, keys: PRNGKey
    ) -> PlannerOutput:
        candidates, candidate_values = evaluate_candidates(agent, hidden, logits, keys)
        advantages = candidate_values - value
        return accumulate_advantages(candidates, advantages, is_deliberating, settings.threshold, settings.trace)

    inputs = (hidden, policy.logits, value, is_deliberating, keys)
    if agent.is_initializing() or settings.habit is None or not is_cpu_backend():
        return run_cycles(agent, *inputs)

    # `apply_masked` runs a jax loop, in which a bound Flax module cannot be called.
    unbound_agent, variables = agent.unbind()

    def run_cycles_unbound(*chunk_inputs: PyTree) -> PlannerOutput:
        return cast("PlannerOutput", unbound_agent.apply(variables, *chunk_inputs, method=run_cycles))

    habit_output = PlannerOutput(trace=jnp.zeros_like(policy.logits), cycle_count=jnp.zeros_like(value))
    return apply_masked(is_deliberating, run_cycles_unbound, inputs, habit_output)


def _get_noise_size(agent: GenerativeAgent) -> int:
    """Return the number of random numbers for one imagined step: A for the action, then those for `agent.imagine`."""
    return agent.spec.action_size + 1 + agent.faculties.draws


def evaluate_candidates(
    agent: GenerativeAgent, hidden: HiddenState, logits: Array, keys: PRNGKey
) -> tuple[Array, Array]:
    """Sample a candidate action for each generative cycle, and estimate its value by simulation.

    Args:
        agent: The bound agent.
        hidden: The hidden state, with the leading axis `[B]`.
        logits: The logits from which the candidates are sampled, `[B, A]`.
        keys: One random key for each environment, `[B]`.

    Returns:
        The one-hot candidates `[N, B, A]`, and their imagined values `[N, B]`.
    """
    settings = agent.settings.deliberation
    noise = sample_uniform_noise(keys, settings.depth, settings.cycles, _get_noise_size(agent))
    action_noise = noise[0, ..., : agent.spec.action_size]
    candidates = sample_candidates(logits, action_noise)
    action_mask = hidden.inputs.mask
    if action_mask is not None:
        # Sampling without replacement reaches the illegal actions after all the legal ones. Resample those cycles.
        is_legal = (candidates * action_mask).any(-1)
        candidates = select_by_mask(is_legal, candidates, Categorical(logits).sample(action_noise))
    return candidates, compute_imagined_value(agent, hidden, candidates, noise)


def compute_imagined_value(agent: GenerativeAgent, hidden: HiddenState, action: Array, noise: Array) -> Array:
    """Estimate the value of an action from one imagined trajectory.

    For a trajectory of one step, the estimate is

        reward + (1 - termination) (bonus + gamma V(h'))

    In a longer one the actor chooses the later actions, and the critic `V` evaluates only the last state.

    Args:
        agent: The bound agent.
        hidden: The hidden state from which the trajectory starts.
        action: The first action, `[..., A]`.
        noise: Uniform random numbers `[depth, ..., A + 1 + faculties.draws]`, with one row for each imagined step. The
            first A numbers of a row sample the action, and the rest are passed to `agent.imagine`.

    Returns:
        The estimated value, `[...]`.
    """
    action_size = agent.spec.action_size
    discounted_return = jnp.zeros(())
    discount = jnp.ones(())
    for step_index, step_noise in enumerate(noise):
        if step_index > 0:
            policy, _ = agent.control(hidden)
            action = policy.sample(step_noise[..., :action_size])
        step = agent.imagine(hidden, action, step_noise[..., action_size:])
        hidden = step.hidden
        continuation_probability = 1 - step.prediction.termination_probability
        expected_bonus = 0 if step.bonus is None else continuation_probability * step.bonus
        discounted_return += discount * (step.prediction.expected_reward + expected_bonus)
        discount *= agent.gamma * continuation_probability
    _, final_value = agent.control(hidden)
    return discounted_return + discount * final_value


def compute_imagined_value_loss(
    agent: GenerativeAgent, hidden: HiddenState, actor_policy: Distribution, value: Array, keys: PRNGKey
) -> Array:
    """Compute the critic's squared error against the value of one step that is imagined under the actor's policy.

    Only every `agent.replay.stride`-th step is used. Its loss is multiplied by the stride to compensate.

    Args:
        agent: The bound agent.
        hidden: The hidden state on each step of a rollout, with the leading axes `[T, B]`.
        actor_policy: The actor's policy on each step.
        value: The critic's value on each step, `[T, B]`. The gradient flows only through this argument.
        keys: One random key for each environment, `[B]`.

    Returns:
        The weighted loss `[T, B]`, which is zero on the steps that are skipped.
    """
    settings = agent.settings.replay
    stride = settings.stride
    hidden, actor_policy = jax.tree.map(lambda leaf: stop_gradient(leaf[::stride]), (hidden, actor_policy))
    noise = sample_uniform_noise(keys, 1, len(hidden.inputs.reward), _get_noise_size(agent))
    action = actor_policy.sample(noise[0, ..., : agent.spec.action_size])
    target = compute_imagined_value(agent, hidden, action, noise)
    error = value[::stride] - stop_gradient(target)
    return jnp.zeros_like(value).at[::stride].set(settings.weight * stride * error**2)


def add_logit_bias(actor_policy: Categorical, bias: Array) -> Categorical:
    """Add the planner's bias to the actor's logits.

    Learning uses the bias that was stored during acting as a constant, so PPO's probability ratio is exact.

    Args:
        actor_policy: The actor's policy.
        bias: The traces multiplied by `agent.deliberation.gain`, `[..., A]`.

    Returns:
        The policy after deliberation.
    """
    return Categorical(actor_policy.logits + bias)


def compute_distillation_loss(deliberated_policy: Categorical, actor_policy: Categorical) -> Array:
    """Compute `KL(deliberated_policy || actor_policy)`, with a gradient only through `actor_policy`.

    Args:
        deliberated_policy: The policy after deliberation, which is the target.
        actor_policy: The actor's policy.

    Returns:
        The unweighted loss, `[...]`.
    """
    target_probabilities = stop_gradient(jax.nn.softmax(deliberated_policy.logits))
    negative_entropy = stop_gradient(deliberated_policy.log_prob(target_probabilities))
    return negative_entropy - actor_policy.log_prob(target_probabilities)


def sample_candidates(logits: Array, noise: Array) -> Array:
    """Sample one candidate action for each generative cycle.

    The first A candidates are sampled from the policy without replacement, and any later ones with replacement.

    Args:
        logits: The policy's logits, `[..., A]`.
        noise: Uniform random numbers, `[N, ..., A]`.

    Returns:
        The one-hot candidates, `[N, ..., A]`.
    """
    cycle_count = noise.shape[0]
    action_count = noise.shape[-1]

    # Ranking the Gumbel-perturbed logits samples without replacement. The lower index wins a tie.
    scores = logits + compute_gumbel_noise(noise[0])
    rival_scores = scores[..., None, :]
    own_scores = scores[..., :, None]
    is_earlier_rival = np.tri(action_count, k=-1, dtype=bool)
    rank = jnp.where(is_earlier_rival, rival_scores >= own_scores, rival_scores > own_scores).sum(-1)
    rank_masks = [rank == cycle_index for cycle_index in range(min(cycle_count, action_count))]
    distinct_candidates = jnp.stack(rank_masks).astype(scores.dtype)
    if cycle_count <= action_count:
        return distinct_candidates
    repeated_candidates = Categorical(logits).sample(noise[action_count:])
    return jnp.concatenate([distinct_candidates, repeated_candidates])


def is_habit(logits: Array, entropy_threshold: float | Array | None, mask: Array | None = None) -> Array:
    """Test whether the policy is confident enough to act without deliberation.

    Args:
        logits: The actor's logits, `[..., A]`.
        entropy_threshold: The fraction of the maximum entropy below which the policy is a habit. None means never.
        mask: The legal actions `[..., A]`, whose number sets the maximum entropy, or None if all are legal.

    Returns:
        A mask `[...]` that is true where the policy is a habit.
    """
    if entropy_threshold is None:
        return jnp.zeros(logits.shape[:-1], bool)
    legal_action_count = logits.shape[-1] if mask is None else mask.sum(-1)
    return Categorical(logits).entropy() < entropy_threshold * jnp.log(legal_action_count)


def accumulate_advantages(
    candidates: Array,
    advantages: Array,
    is_deliberating: Array,
    threshold: float | Array | None,
    is_averaged: bool = True,
) -> PlannerOutput:
    """Update each candidate's trace from its advantage, cycle by cycle, until a trace reaches the threshold.

        trace[a] += (advantage - trace[a]) / try_counts[a]

    Args:
        candidates: The one-hot candidate of each cycle, `[N, ..., A]`.
        advantages: The imagined advantage of each candidate, `[N, ...]`.
        is_deliberating: A mask `[...]` of the environments that deliberate. In the others no cycle runs.
        threshold: The trace at which deliberation stops, or None to run every cycle.
        is_averaged: If true, a trace is the mean of its action's advantages. If false, it is the latest one.

    Returns:
        The final traces, and the number of cycles that ran.
    """
    chex.assert_shape(advantages, candidates.shape[:-1])
    trace = try_counts = jnp.zeros_like(candidates[0])
    for candidate, advantage in zip(candidates, advantages, strict=True):
        update_mask = candidate * is_deliberating[..., None]
        try_counts += update_mask
        divisor = jnp.maximum(try_counts, 1) if is_averaged else 1
        trace += update_mask * (advantage[..., None] - trace) / divisor
        if threshold is not None:
            is_deliberating &= (candidate * trace).sum(-1) < threshold
    return PlannerOutput(trace=trace, cycle_count=try_counts.sum(-1))
