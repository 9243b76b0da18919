"""Running statistics of observations and returns. They are constant during a rollout and its gradient steps."""

from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gemjax.agents.interface import Percept, Segment
from gemjax.modules.distributions import extract_action_mask
from gemjax.settings.task_spec import ACTION_MASK_NAME, ImageSpec, TaskSpec
from gemjax.tasks.adapters.packing import unpack_observation
from gemjax.training.shard import Shard

MAX_NORMALISED_VALUE = 10.0
MAX_NORMALISED_PIXEL = 100.0  # higher, because a small object on a fixed background is many deviations from the mean
MAX_UINT8_PIXEL = 255.0
MAX_OBSERVATION_DEVIATIONS = 100.0  # in standard deviations; observations are clipped to this before they are averaged
MAX_NORMALISED_REWARD = 1e4  # in units of the value scale; it keeps a squared error finite
MIN_RELATIVE_VARIANCE = 1e-8  # a feature whose variance is at most this times its squared mean counts as constant
MIN_VARIANCE = 1e-20  # avoids dividing by zero for a feature that is always zero
PEAK_WINDOW_SIZE = 16  # the number of recent rollouts with a reward that determine the value scale
MIN_SCALE_INCREASE = 1.1  # the smallest factor by which the value scale rises
MIN_SCALE_DECREASE = 4.0  # the smallest factor by which it falls


class ObservationMoments(struct.PyTreeNode):
    """The mean and variance of each observation feature, over equally weighted rollouts.

    Attributes:
        batch_count: The number of rollouts, a scalar.
        mean: The means, `[O]`.
        variance: The variances, `[O]`.
    """

    batch_count: Array
    mean: Array
    variance: Array

    @classmethod
    def from_observations(cls, observations: Array, shard: Shard) -> "ObservationMoments":
        """Compute the moments of one rollout.

        Args:
            observations: This shard's observations, `[T, B, O]`.
            shard: This device's shard of the member's environments.

        Returns:
            The moments over all shards, with a `batch_count` of 1.
        """
        chex.assert_rank(observations, 3)
        mean = shard.all_reduce_mean(observations.mean((0, 1)))
        variance = shard.all_reduce_mean(((observations - mean) ** 2).mean((0, 1)))
        return cls(batch_count=jnp.ones(()), mean=mean, variance=variance)

    def measure_rollout(self, observations: Array, spec: TaskSpec, shard: Shard) -> "ObservationMoments":
        """Compute the moments of a further rollout, after `clip_outliers`.

        Args:
            observations: This shard's packed observations, `[T, B, ...]`.
            spec: The task's specification.
            shard: This device's shard of the member's environments.

        Returns:
            The moments over all shards, with a `batch_count` of 1.
        """
        if not spec.images:
            return self.from_observations(self.clip_outliers(observations), shard)

        # One step at a time, so that the rollout's images are never all floats at once.
        def measure_step(step_observations: Array) -> ObservationMoments:
            values = self.clip_outliers(unpack_observation(step_observations, spec))
            return self.from_observations(values[None], Shard())

        steps = jax.lax.map(measure_step, observations)
        between_steps = self.from_observations(steps.mean[None], shard)
        return between_steps.replace(variance=between_steps.variance + shard.all_reduce_mean(steps.variance.mean(0)))

    def merge_moments(self, other: "ObservationMoments") -> "ObservationMoments":
        """Pool two sets of moments, weighted by `batch_count`.

        Args:
            other: The moments of further rollouts.

        Returns:
            The moments of all the rollouts.
        """
        batch_count = self.batch_count + other.batch_count
        weight = other.batch_count / batch_count
        mean_difference = other.mean - self.mean
        within_variance = (1 - weight) * self.variance + weight * other.variance
        between_variance = weight * (1 - weight) * mean_difference**2
        return ObservationMoments(batch_count, self.mean + weight * mean_difference, within_variance + between_variance)

    def clip_outliers(self, observations: Array) -> Array:
        """Clip observations, so that one outlier cannot inflate its feature's variance permanently.

        Args:
            observations: Observations, `[..., O]`.

        Returns:
            `observations`, within `MAX_OBSERVATION_DEVIATIONS` standard deviations of `mean`. A feature that has
            been constant so far is not clipped.
        """
        has_varied = (self.batch_count > 0) & (self.variance > MIN_RELATIVE_VARIANCE * self.mean**2)
        max_distance = jnp.where(has_varied, MAX_OBSERVATION_DEVIATIONS * jnp.sqrt(self.variance), jnp.inf)
        return jnp.clip(observations, self.mean - max_distance, self.mean + max_distance)


class ReturnScale(struct.PyTreeNode):
    """An estimate of the magnitude of returns.

    A rollout's peak is the largest absolute running discounted return in it. The estimate follows the second highest
    of the recent peaks, so one outlier does not move it. It changes rarely and in discrete steps, because each change
    rescales the critic and empties the replay buffer.

    Attributes:
        magnitude: The estimate, a scalar. It is zero until there has been a reward.
        peaks: The recent peaks, newest first, `[PEAK_WINDOW_SIZE]`. Unused entries are zero.
    """

    magnitude: Array
    peaks: Array

    @classmethod
    def create_initial(cls) -> "ReturnScale":
        """Return the estimate before any reward."""
        return cls(magnitude=jnp.zeros(()), peaks=jnp.zeros(PEAK_WINDOW_SIZE))

    def add_peak(self, peak: Array) -> "ReturnScale":
        """Update the estimate with one rollout.

        Args:
            peak: The rollout's peak, a scalar. A peak of zero does not enter the window.

        Returns:
            The new estimate.
        """
        peaks = jnp.where(peak > 0, jnp.append(peak, self.peaks[:-1]), self.peaks)
        is_highest = jnp.arange(PEAK_WINDOW_SIZE) == peaks.argmax()
        second_highest = jnp.where(is_highest, 0, peaks).max()
        target = jnp.where(second_highest > 0, second_highest, peaks.max())
        increased_magnitude = jnp.maximum(target, MIN_SCALE_INCREASE * self.magnitude)
        magnitude = jnp.where(target > self.magnitude, increased_magnitude, self.magnitude)
        magnitude = jnp.where(MIN_SCALE_DECREASE * target < self.magnitude, target, magnitude)
        return ReturnScale(magnitude, peaks)


class Normaliser(struct.PyTreeNode):
    """The conversion of observations and rewards from the task's units to the agent's.

    Attributes:
        moments: The statistics of observations, or None if `train.normalise` is off.
        scale: The estimated magnitude of returns.
    """

    moments: ObservationMoments | None
    scale: ReturnScale

    @property
    def value_scale(self) -> Array:
        """The unit of rewards and values inside the agent. It is 1 until there has been a reward."""
        return jnp.where(self.scale.magnitude > 0, self.scale.magnitude, 1.0)

    def is_outlier(self, returns: Array) -> Array:
        """Test for returns that are far outside the value scale.

        Args:
            returns: Returns or rewards in the task's units, of any shape.

        Returns:
            True where the absolute value exceeds `MAX_NORMALISED_VALUE` times `value_scale`.
        """
        return jnp.abs(returns) > MAX_NORMALISED_VALUE * self.value_scale

    def normalise_percept(self, percept: Percept, spec: TaskSpec) -> Percept:
        """Unpack and standardise the observation, scale the last reward, and extract the action mask.

        Args:
            percept: A percept in the task's units, with any leading axes.
            spec: The task's specification.

        Returns:
            The percept that the agent receives. Its last action, its last reward and, if it is standardised, its
            observation are clipped to `MAX_NORMALISED_VALUE`, or in an image to `MAX_NORMALISED_PIXEL`. Without
            standardisation, a uint8 image is scaled to the range from 0 to 1.
        """
        raw_observation = observation = unpack_observation(percept.observation, spec)
        if self.moments is not None:
            limit = _build_feature_values(spec, spec.images, MAX_NORMALISED_PIXEL, MAX_NORMALISED_VALUE)
            observation = jnp.clip(_standardise_observation(observation, self.moments, spec), -limit, limit)
        elif spec.has_uint8_image:
            uint8_images = [image for image in spec.images if image.is_uint8]
            observation = observation / _build_feature_values(spec, uint8_images, MAX_UINT8_PIXEL, 1.0)
        if not spec.is_mask_observed:
            observation = jnp.asarray(observation).at[..., spec.get_entry_slice(ACTION_MASK_NAME)].set(0)
        return percept.replace(
            observation=observation,
            # A Gaussian sample is unbounded, and could grow without limit by feeding back into the next mean.
            last_action=_clip_normalised(percept.last_action),
            last_reward=_clip_normalised(percept.last_reward / self.value_scale),
            mask=extract_action_mask(raw_observation, spec),
        )

    def normalise_segment(self, segment: Segment, spec: TaskSpec) -> Segment:
        """Normalise a segment's percepts and rewards.

        Args:
            segment: A segment in the task's units, `[T, B, ...]`.
            spec: The task's specification.

        Returns:
            The segment that the agent receives, with rewards clipped to `MAX_NORMALISED_REWARD`.
        """
        reward = jnp.clip(segment.reward / self.value_scale, -MAX_NORMALISED_REWARD, MAX_NORMALISED_REWARD)
        return segment.replace(percept=self.normalise_percept(segment.percept, spec), reward=reward)

    def update_statistics(
        self, observations: Array, rewards: Array, discounted_returns: Array, spec: TaskSpec, shard: Shard
    ) -> "Normaliser":
        """Add one rollout to the statistics.

        Args:
            observations: The packed observations, `[T, B, ...]`.
            rewards: The rewards, `[T, B]`.
            discounted_returns: The running discounted sum of `rewards`, `[T, B]`.
            spec: The task's specification.
            shard: This device's shard of the member's environments.

        Returns:
            The new normaliser, which is the same on every shard.
        """
        moments = self.moments
        if moments is not None:
            moments = moments.merge_moments(moments.measure_rollout(observations, spec, shard))
        # Only steps with a reward count: between rewards, `discounted_returns` just decays and would bias `peak` down.
        peak = shard.all_reduce_max(jnp.where(rewards != 0, jnp.abs(discounted_returns), 0).max())
        return Normaliser(moments, self.scale.add_peak(peak))

    def compute_rescale_factor(self, previous: "Normaliser") -> Array:
        """Compute the factor that converts a critic's output to this normaliser's value scale.

        Args:
            previous: The normaliser that the critic was trained with.

        Returns:
            The ratio of the previous value scale to this one, or 1 if `previous` had seen no reward. A ratio above
            `MAX_NORMALISED_VALUE` becomes 0, because at the previous scale the critic could learn only noise.
        """
        factor = jnp.where(previous.scale.magnitude > 0, previous.value_scale / self.value_scale, 1.0)
        return jnp.where(factor > MAX_NORMALISED_VALUE, 0.0, factor)


def _standardise_observation(observation: Array, moments: ObservationMoments, spec: TaskSpec) -> Array:
    """Return z-scores, except that a `fovea` sense is not centred, and that an image has one scale."""
    # The fovea is not centred, because all zeros there mean that nothing is in view.
    fovea_mask = np.arange(spec.observation_size) < spec.periphery.start
    centre = jnp.where(fovea_mask, 0.0, moments.mean)
    # `MIN_RELATIVE_VARIANCE` keeps the rounding error of a constant feature from being amplified.
    squared_mean_weight = jnp.where(fovea_mask, 1.0, MIN_RELATIVE_VARIANCE)
    squared_scale = moments.variance + squared_mean_weight * moments.mean**2 + MIN_VARIANCE
    # A scale for each pixel would amplify those that rarely change, and an object's values would depend on position.
    for image in spec.images:
        image_scale = jnp.full(image.size, squared_scale[image.indices].mean())
        squared_scale = jax.lax.dynamic_update_slice(squared_scale, image_scale, [image.start])
    scale = jnp.sqrt(squared_scale)
    return (observation - centre) / scale


def _build_feature_values(
    spec: TaskSpec, images: Sequence[ImageSpec], pixel_value: float, other_value: float
) -> np.ndarray | float:
    """Return values that broadcast to `[O]`: `pixel_value` in each of `images`, and `other_value` elsewhere."""
    if not images:
        return other_value
    values = np.full(spec.observation_size, other_value, np.float32)
    for image in images:
        values[image.indices] = pixel_value
    return values


def _clip_normalised(values: Array) -> Array:
    return jnp.clip(values, -MAX_NORMALISED_VALUE, MAX_NORMALISED_VALUE)
