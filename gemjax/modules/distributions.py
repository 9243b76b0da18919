"""Action distributions and action masks.

An action is a vector `[..., A]`, which is one-hot if the action is discrete. Every distribution is sampled by
transforming uniform noise, so the caller controls the random stream.
"""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gemjax.runtime.types import PRNGKey
from gemjax.settings.task_spec import ACTION_MASK_NAME, TaskSpec

MASKED_LOGIT = -1e9
"""The logit of an illegal action. It is finite, so that entropies are finite and no divergence is reported."""

GREEDY_LOGIT = 1e4
"""The logit of a greedy policy's best action. The other logits are 0, so their probabilities underflow to 0."""

MIN_UNIFORM_NOISE = 1e-7
"""The lower bound of uniform noise, which keeps its logarithm finite."""


def sample_uniform_noise(keys: PRNGKey, *shape: int) -> Array:
    """Sample uniform noise for each environment from that environment's own key.

    Args:
        keys: One key for each environment, `[B]`.
        *shape: The shape of one environment's noise.

    Returns:
        Numbers in (0, 1), with shape `[*shape[:-1], B, shape[-1]]`.
    """

    def sample_one_environment(key: PRNGKey) -> Array:
        return jax.random.uniform(key, shape, minval=MIN_UNIFORM_NOISE)

    return jax.vmap(sample_one_environment, out_axes=-2)(keys)


def compute_gumbel_noise(noise: Array) -> Array:
    """Transform uniform noise into standard Gumbel noise.

    Args:
        noise: Uniform random numbers in (0, 1).

    Returns:
        Gumbel noise of the same shape.
    """
    return -jnp.log(-jnp.log(noise))


class Categorical(struct.PyTreeNode):
    """A distribution over one-hot actions.

    Attributes:
        logits: The unnormalised log-probabilities, `[..., A]`.
    """

    logits: Array

    def sample(self, noise: Array) -> Array:
        """Sample an action by the Gumbel-max method.

        Args:
            noise: Uniform random numbers in (0, 1), `[..., A]`.

        Returns:
            A one-hot action, `[..., A]`.
        """
        action_index = jnp.argmax(self.logits + compute_gumbel_noise(noise), -1)
        return jax.nn.one_hot(action_index, self.logits.shape[-1])

    def log_prob(self, action: Array) -> Array:
        """Compute the log-probability of an action.

        Args:
            action: A one-hot action `[..., A]`. A vector of probabilities gives the expected log-probability.

        Returns:
            The log-probability, `[...]`.
        """
        return (jax.nn.log_softmax(self.logits) * action).sum(-1)

    def mean_log_prob(self) -> Array:
        """Return the mean log-probability `[...]` of the actions that are not masked."""
        log_probabilities = jax.nn.log_softmax(self.logits)
        return log_probabilities.mean(-1, where=log_probabilities > MASKED_LOGIT / 2)

    def to_greedy(self) -> "Categorical":
        """Return a distribution that always samples the most probable action."""
        best_action = jax.nn.one_hot(jnp.argmax(self.logits, -1), self.logits.shape[-1])
        return Categorical(GREEDY_LOGIT * best_action)

    def entropy(self) -> Array:
        """Return the entropy `[...]`, in nats."""
        log_probabilities = jax.nn.log_softmax(self.logits)
        return -(jnp.exp(log_probabilities) * log_probabilities).sum(-1)


class Gaussian(struct.PyTreeNode):
    """A normal distribution over continuous actions, with a diagonal covariance.

    Attributes:
        mean: The mean, `[..., A]`.
        log_std: The logarithm of the standard deviation, `[..., A]`.
    """

    mean: Array
    log_std: Array

    @property
    def mean_action(self) -> Array:
        """The expected action, `[..., A]`."""
        return self.mean

    def sample(self, noise: Array) -> Array:
        """Sample an action through the inverse of the normal distribution function.

        Args:
            noise: Uniform random numbers in (0, 1), `[..., A]`.

        Returns:
            An action, `[..., A]`.
        """
        return self.mean + jnp.exp(self.log_std) * jax.scipy.special.ndtri(noise)

    def log_prob(self, action: Array) -> Array:
        """Compute the log-density of an action.

        Args:
            action: The action, `[..., A]`.

        Returns:
            The log-density, `[...]`.
        """
        return jax.scipy.stats.norm.logpdf(action, self.mean, jnp.exp(self.log_std)).sum(-1)

    def to_greedy(self) -> "Gaussian":
        """Return a distribution that always samples the mean."""
        return Gaussian(self.mean, jnp.full_like(self.log_std, -jnp.inf))

    def entropy(self) -> Array:
        """Return the differential entropy `[...]`, in nats."""
        return (self.log_std + 0.5 * math.log(2 * math.pi * math.e)).sum(-1)


class FactoredDistribution(struct.PyTreeNode):
    """A distribution over actions with independent components, each of which is discrete or continuous.

    A discrete component is a group of entries with a categorical distribution. Every other entry is Gaussian.

    Attributes:
        mean: The logit of each discrete entry and the mean of each continuous one, `[..., A]`.
        log_std: The logarithm of each entry's standard deviation, `[..., A]`. Discrete entries ignore it.
        group_indices: For each entry, the index of its discrete group, or -1 if it is continuous.
    """

    mean: Array
    log_std: Array
    group_indices: tuple[int, ...] = struct.field(pytree_node=False)

    @property
    def _discrete_mask(self) -> np.ndarray:
        """A mask `[A]` of the entries that belong to a discrete group."""
        return np.array(self.group_indices) >= 0

    def _gather_group_scores(self, scores: Array) -> Array:
        """Return `[..., A, A]`, in which row i is `scores` with -inf outside the group of entry i."""
        same_group_mask = np.equal.outer(self.group_indices, self.group_indices)
        return jnp.where(same_group_mask, scores[..., None, :], -jnp.inf)

    def _compute_argmax_mask(self, scores: Array) -> Array:
        """Return a mask `[..., A]` of the entry with the highest score in each group."""
        return jnp.argmax(self._gather_group_scores(scores), -1) == np.arange(len(self.group_indices))

    @property
    def _log_probabilities(self) -> Array:
        """The log-softmax `[..., A]` of `mean` within each group."""
        return self.mean - jax.nn.logsumexp(self._gather_group_scores(self.mean), -1)

    @property
    def mean_action(self) -> Array:
        """The expected action `[..., A]`, whose discrete entries are probabilities."""
        return jnp.where(self._discrete_mask, jnp.exp(self._log_probabilities), self.mean)

    @property
    def _elementwise_gaussian(self) -> Gaussian:
        """A one-dimensional Gaussian for each entry, with fields of shape `[..., A, 1]`."""
        continuous_mean = jnp.where(self._discrete_mask, 0, self.mean)
        return Gaussian(continuous_mean[..., None], self.log_std[..., None])

    def sample(self, noise: Array) -> Array:
        """Sample every component of an action.

        Args:
            noise: Uniform random numbers in (0, 1), `[..., A]`.

        Returns:
            An action `[..., A]` that is one-hot within each discrete group.
        """
        discrete_sample = self._compute_argmax_mask(self.mean + compute_gumbel_noise(noise))
        continuous_sample = self._elementwise_gaussian.sample(noise[..., None])[..., 0]
        return jnp.where(self._discrete_mask, discrete_sample, continuous_sample)

    def log_prob(self, action: Array) -> Array:
        """Compute the log-probability of an action, summed over its components.

        Args:
            action: The action, `[..., A]`.

        Returns:
            The log-probability, `[...]`.
        """
        discrete_terms = self._log_probabilities * action
        continuous_terms = self._elementwise_gaussian.log_prob(action[..., None])
        return jnp.where(self._discrete_mask, discrete_terms, continuous_terms).sum(-1)

    def to_greedy(self) -> "FactoredDistribution":
        """Return a distribution that always samples the mode of each component."""
        greedy_logits = GREEDY_LOGIT * self._compute_argmax_mask(self.mean)
        mean = jnp.where(self._discrete_mask, greedy_logits, self.mean)
        return FactoredDistribution(mean, jnp.full_like(self.log_std, -jnp.inf), self.group_indices)

    def entropy(self) -> Array:
        """Return the entropy `[...]` in nats, summed over the components."""
        discrete_terms = -jnp.exp(self._log_probabilities) * self._log_probabilities
        continuous_terms = self._elementwise_gaussian.entropy()
        return jnp.where(self._discrete_mask, discrete_terms, continuous_terms).sum(-1)


Distribution = Categorical | Gaussian | FactoredDistribution
"""Any distribution over actions."""


def _unmask_if_empty(mask: Array) -> Array:
    """Return `mask`, with every all-false row replaced by an all-true one."""
    return mask | ~mask.any(-1, keepdims=True)


def _compute_combination_mask(choice_mask: Array, choice_counts: tuple[int, ...]) -> Array:
    """Return a mask `[..., A]` of the combinations of choices in which every choice is legal."""
    ends = itertools.accumulate(choice_counts)
    index_ranges = [range(end - count, end) for end, count in zip(ends, choice_counts, strict=True)]
    combinations = np.array(list(itertools.product(*index_ranges)))  # [A, components]
    return choice_mask[..., combinations].all(-1)


def extract_action_mask(observation: Array, spec: TaskSpec) -> Array | None:
    """Convert the action mask in an observation to a mask over the entries of the action vector.

    If the task's mask allows no choice for a component of the action, every choice for that component is allowed,
    because one must still be sampled.

    Args:
        observation: The observation before normalisation, `[..., O]`.
        spec: The layout of the task's observations and actions.

    Returns:
        A mask `[..., A]` that is true for legal choices and continuous entries, or None if the task has no mask.
    """
    task_mask = observation[..., spec.get_entry_slice(ACTION_MASK_NAME)] != 0
    if not task_mask.shape[-1]:
        return None
    has_one_flag_per_action = task_mask.shape[-1] == spec.action_size != sum(spec.choice_counts)
    if spec.discrete and has_one_flag_per_action:
        return _unmask_if_empty(task_mask)

    # Otherwise `task_mask` has one flag for each choice of each discrete component.
    split_indices = np.cumsum([count for count in spec.choice_counts if count])[:-1]
    component_masks = jnp.split(task_mask, split_indices, -1)
    choice_mask = jnp.concatenate([_unmask_if_empty(mask) for mask in component_masks], -1)
    if spec.discrete:
        return _compute_combination_mask(choice_mask, spec.choice_counts)
    discrete_indices = [index for index, group_index in enumerate(spec.action_group_indices) if group_index >= 0]
    action_mask = jnp.ones((*choice_mask.shape[:-1], spec.action_size), bool)
    return action_mask.at[..., discrete_indices].set(choice_mask)


def _mask_logits(logits: Array, mask: Array | None) -> Array:
    return logits if mask is None else jnp.where(mask, logits, MASKED_LOGIT)


def constrain_policy(policy: Distribution, spec: TaskSpec, mask: Array | None) -> Distribution:
    """Adapt an agent's policy to the task's action space, and give illegal actions zero probability.

    If the action has discrete components and `policy` is Gaussian, the means of those entries are used as logits.

    Args:
        policy: The agent's policy.
        spec: The layout of the task's actions.
        mask: The legal actions `[..., A]`, or None if all are legal.

    Returns:
        The policy from which the task's actions are sampled.
    """
    if isinstance(policy, Categorical):
        return policy if mask is None else Categorical(_mask_logits(policy.logits, mask))
    if not any(spec.choice_counts):
        return policy
    return FactoredDistribution(_mask_logits(policy.mean, mask), policy.log_std, spec.action_group_indices)
