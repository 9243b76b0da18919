"""Beliefs over groups of features: their probabilities, ambiguity and samples."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from gemjax.runtime.xla_hints import add_barrier


@dataclass(frozen=True)
class Beliefs:
    """Interprets logits `[..., D]` as a distribution over G groups of C features. All-zero logits mean "unknown".

    Attributes:
        group_count: The number of groups, G.
        class_count: The number of features in each group, C.
        has_competition: If true, the features of a group are mutually exclusive (a softmax, which models local
            inhibition). If false, each feature is an independent Bernoulli variable (a sigmoid).
    """

    group_count: int
    class_count: int
    has_competition: bool

    @property
    def feature_count(self) -> int:
        """The number of features, `D = G * C`."""
        return self.group_count * self.class_count

    @property
    def noise_size(self) -> int:
        """The number of independent variables in a belief. A sample needs one uniform random number for each."""
        return self.group_count if self.has_competition else self.feature_count

    @property
    def _outcome_count(self) -> int:
        """The number of values that each independent variable can take."""
        return self.class_count if self.has_competition else 2

    def _split_groups(self, features: Array) -> Array:
        """Return `features` `[..., D]` reshaped to `[..., G, C]`."""
        return features.reshape(*features.shape[:-1], self.group_count, self.class_count)

    def compute_probabilities(self, logits: Array) -> Array:
        """Compute the probability that each feature is active.

        Args:
            logits: The belief, `[..., D]`.

        Returns:
            The probabilities, `[..., D]`.
        """
        if not self.has_competition:
            return jax.nn.sigmoid(logits)
        grouped_logits = add_barrier(self._split_groups(logits))
        grouped_probabilities = add_barrier(jax.nn.softmax(grouped_logits))
        return add_barrier(grouped_probabilities.reshape(logits.shape))

    def compute_evidence(self, logits: Array) -> Array:
        """Subtract the uniform probability from each feature's probability, so that an empty slot gives zeros.

        Args:
            logits: The belief, `[..., D]`.

        Returns:
            The centred probabilities, `[..., D]`.
        """
        return self.compute_probabilities(logits) - 1 / self._outcome_count

    def _compute_log_probabilities(self, logits: Array) -> Array:
        """Return the log-probabilities `[..., noise_size, outcomes]` of each independent variable."""
        if self.has_competition:
            return jax.nn.log_softmax(self._split_groups(logits))
        return jax.nn.log_softmax(jnp.stack([logits, 0 * logits], -1))

    def compute_divergence(self, target: Array, logits: Array) -> Array:
        """Compute `KL(target || logits)`, divided by the maximum entropy so that it has the scale of `ambiguity`.

        Args:
            target: The logits of the target belief, `[..., D]`.
            logits: The logits of the approximating belief, `[..., D]`.

        Returns:
            The normalised divergence, `[...]`.
        """
        log_p = self._compute_log_probabilities(target)
        log_q = self._compute_log_probabilities(logits)
        max_entropy = self.noise_size * math.log(self._outcome_count)
        return (jnp.exp(log_p) * (log_p - log_q)).sum((-1, -2)) / max_entropy

    def ambiguity(self, logits: Array) -> Array:
        """Compute the normalised entropy of a belief.

        Args:
            logits: The belief, `[..., D]`.

        Returns:
            The ambiguity `[...]`, from 0 (certain) to 1 (no information).
        """
        return 1 - self.compute_divergence(logits, jnp.zeros(self.feature_count))

    def sample_features(self, logits: Array, uniform: Array) -> Array:
        """Sample the active features of a belief.

        Args:
            logits: The belief, `[..., D]`.
            uniform: Uniform random numbers in [0, 1), `[..., noise_size]`.

        Returns:
            The binary sample `[..., D]`, centred as in `compute_evidence`.
        """
        probabilities = self.compute_probabilities(logits)
        if self.has_competition:
            # Inverse transform sampling: the class index is the number of cumulative probabilities below `uniform`.
            cumulative = jnp.cumsum(self._split_groups(probabilities), -1)[..., :-1]
            class_index = (cumulative <= uniform[..., None]).sum(-1)
            one_hot = jax.nn.one_hot(class_index, self.class_count)
            active = one_hot.reshape(*class_index.shape[:-1], self.feature_count)
        else:
            active = uniform < probabilities
        return active - 1 / self._outcome_count
