"""The replay buffer, and the quantisation of the rollouts in it."""

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.agents.interface import Segment
from gemjax.modules.recurrence import clear_by_mask
from gemjax.runtime.types import PRNGKey
from gemjax.settings.agents import ReplaySettings
from gemjax.training.shard import Shard

QUANTISED_BITS = 8  # the value of `ReplaySettings.bits` that turns quantisation on
QUANTISATION_LEVELS = 255  # the codes 1 to 255; code 0 stands for exactly zero
WEIGHT_EXPONENT = 3  # so that a few rollouts with a high advantage variance outweigh many routine ones
MIN_WEIGHT = 1e-30  # keeps a priority above 0, which marks an empty entry
MIN_EXPONENTIAL_SAMPLE = 1e-12  # avoids dividing by zero


class ReplayBuffer(struct.PyTreeNode):
    """A weighted reservoir sample of all rollouts so far. The weight grows with the variance of the advantages.

    Once a habit has formed, new rollouts contain no mistakes and no detours, so the buffer keeps earlier ones that
    did. A weight applies to a whole rollout, so the sample does not favour trials by their outcome.

    Attributes:
        segments: The stored rollouts, not normalised, `[capacity, T, B, ...]`.
        priority: Each entry's priority, `[capacity]`. It is zero for an empty entry, and entries fill in order.
        ranges: The ranges from `quantise_segment`, `[capacity, 2, ...]`, or None if `segments` is not quantised.
    """

    segments: Segment
    priority: Array
    ranges: Segment | None = None

    @classmethod
    def create_empty(cls, template: Segment, settings: ReplaySettings) -> "ReplayBuffer":
        """Allocate a buffer.

        Args:
            template: A segment with the shapes and dtypes of one rollout, `[T, B, ...]`.
            settings: The buffer's capacity and precision.

        Returns:
            A buffer of zeros.
        """
        ranges = None
        if settings.bits == QUANTISED_BITS:
            template, ranges = quantise_segment(template, Shard())
        entry = cls(segments=template, priority=jnp.zeros(()), ranges=ranges)
        return jax.tree.map(lambda leaf: jnp.zeros((settings.capacity, *leaf.shape), leaf.dtype), entry)

    def add_rollout(
        self, segment: Segment, advantage_variance: Array, key: PRNGKey, is_eligible: Array, shard: Shard
    ) -> "ReplayBuffer":
        """Replace the entry of lowest priority, if the new rollout's priority is higher.

        A priority is `advantage_variance ** 3` divided by an Exp(1) sample. Keeping the highest priorities samples
        rollouts in proportion to that weight.

        Args:
            segment: The rollout, not normalised, `[T, B, ...]`.
            advantage_variance: The variance of its advantages, a scalar.
            key: The key of the exponential sample.
            is_eligible: A scalar. If it is false, the buffer is unchanged.
            shard: This device's shard of the member's environments.

        Returns:
            The new buffer.
        """
        weight = advantage_variance**WEIGHT_EXPONENT + MIN_WEIGHT
        priority = weight / (jax.random.exponential(key) + MIN_EXPONENTIAL_SAMPLE)
        index = jnp.argmin(self.priority)
        is_accepted = is_eligible & (priority > self.priority[index])

        def create_entry() -> ReplayBuffer:
            if self.ranges is None:
                return ReplayBuffer(segment, priority)
            codes, ranges = quantise_segment(segment, shard)
            return ReplayBuffer(codes, priority, ranges)

        old_entry = jax.tree.map(lambda leaf: leaf[index], self)
        entry = jax.lax.cond(is_accepted, create_entry, lambda: old_entry)
        return jax.tree.map(lambda leaf, entry_leaf: leaf.at[index].set(entry_leaf), self, entry)

    def clear_rollouts(self, is_stale: Array) -> "ReplayBuffer":
        """Empty the buffer conditionally.

        Args:
            is_stale: A scalar. If it is true, every entry is marked empty.

        Returns:
            The new buffer.
        """
        return self.replace(priority=clear_by_mask(self.priority, is_stale))

    def sample_batch(self, env_indices: Array, noise: Array) -> Segment:
        """Sample one stored rollout, uniformly, for each of the given environments.

        Args:
            env_indices: The environments, `[n]`. An index may repeat.
            noise: Uniform random numbers in `[0, 1)` that select the entries, `[n]`.

        Returns:
            A dequantised segment, `[T, n, ...]`.
        """
        entry_count = (self.priority > 0).sum()
        entry_indices = jnp.int32(noise * entry_count)
        segment = jax.tree.map(lambda leaf: leaf[entry_indices, :, env_indices].swapaxes(0, 1), self.segments)
        if self.ranges is not None:
            segment = jax.tree.map(
                lambda leaf, ranges: leaf if ranges is None else _dequantise_array(leaf, ranges[entry_indices]),
                segment,
                self.ranges,
            )
        # Losses count only after an episode's first step, so clearing `first` masks all of an empty buffer's output.
        first = segment.percept.first & (entry_count > 0)
        return segment.replace(percept=segment.percept.replace(first=first))


def quantise_segment(segment: Segment, shard: Shard) -> tuple[Segment, Segment]:
    """Encode each floating-point number of a segment as one byte.

    Zero has its own code, since it means that nothing is present. The other codes are evenly spaced over the range
    of each feature's non-zero values in this rollout. One-hot vectors thus stay exact, and the error is at most 1/508
    of the range.

    Args:
        segment: This shard's rollout, `[T, B, ...]`.
        shard: This device's shard of the member's environments. The ranges cover all shards.

    Returns:
        The encoded segment, and a segment of ranges, `[2, ...]`: each feature's negated minimum and its maximum.
        An array that is not floating-point is unchanged, and its range is None.
    """
    ranges = shard.all_reduce_max(jax.tree.map(_compute_nonzero_range, segment))
    ranges = jax.tree.map(lambda bounds: jnp.where(jnp.isfinite(bounds), bounds, 0), ranges)
    return jax.tree.map(_quantise_array, segment, ranges), ranges


def _compute_nonzero_range(values: Array) -> Array | None:
    """Return the range `[2, ...]` of `values`. The minimum is negated, so that one max reduction gives both bounds."""
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return None
    negated_minimum = jnp.where(values != 0, -values, -jnp.inf).max((0, 1))
    maximum = jnp.where(values != 0, values, -jnp.inf).max((0, 1))
    return jnp.stack([negated_minimum, maximum])


def _quantise_array(values: Array, bounds: Array | None) -> Array:
    """Return the codes of `values` `[T, B, ...]` for the range `bounds` `[2, ...]`, or `values` if there is none."""
    if bounds is None:
        return values
    negated_minimum = bounds[0]
    width = negated_minimum + bounds[1]
    levels_per_unit = jnp.where(width > 0, (QUANTISATION_LEVELS - 1) / width, 0)
    # Adding 1 skips code 0, and adding 0.5 makes the truncating cast round to the nearest code.
    codes = 1.5 + (values + negated_minimum) * levels_per_unit
    return jnp.where(values != 0, codes, 0).astype(jnp.uint8)


def _dequantise_array(codes: Array, bounds: Array) -> Array:
    """Return the values of `codes` `[T, n, ...]`, given each environment's range in `bounds` `[n, 2, ...]`."""
    negated_minimum = bounds[:, 0]
    width = negated_minimum + bounds[:, 1]
    levels = codes.astype(jnp.float32) - 1  # XLA's default CPU reduce fusions do not wrap uint8 arithmetic
    return jnp.where(codes > 0, levels * (width / (QUANTISATION_LEVELS - 1)) - negated_minimum, 0)
