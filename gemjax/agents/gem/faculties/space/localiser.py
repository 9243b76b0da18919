"""Localisation by path integration, corrected by landmarks whose positions are learned. Lengths are in strides."""

from dataclasses import dataclass

import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.modules.recurrence import clear_by_mask

MAX_SIGHTING_DEVIATIONS = 5.0
"""The error of a sighting, in standard deviations, above which its landmark counts as moved."""

SIGHTING_DECAY = 0.98
"""The factor by which each new sighting of a landmark multiplies the weights of its earlier sightings."""


class LandmarkAtlas(struct.PyTreeNode):
    """The learned positions of the landmarks, relative to landmark 0. They persist across episodes.

    Attributes:
        position_sums: `[..., landmarks, 2]` The weighted sum of the positions at which each landmark was sighted.
        weights: `[..., landmarks]` The sum of the weights of those sightings.
    """

    position_sums: Array
    weights: Array

    @classmethod
    def create_empty(cls, shape: tuple[int, ...]) -> "LandmarkAtlas":
        """Return an atlas with no sightings.

        Args:
            shape: The shape `[..., landmarks]` of `weights`.
        """
        return cls(position_sums=jnp.zeros((*shape, 2)), weights=jnp.zeros(shape))

    @property
    def known_mask(self) -> Array:
        """A mask `[..., landmarks]` of the landmarks with a position. It includes landmark 0, which is the origin."""
        return (self.weights > 0).at[..., 0].set(True)

    @property
    def positions(self) -> Array:
        """The position `[..., landmarks, 2]` of each landmark, or zeros if it is unknown."""
        return self.position_sums / jnp.maximum(self.weights, 1e-20)[..., None]

    @property
    def centre(self) -> Array:
        """The mean position `[..., 2]` of the known landmarks."""
        return self.positions.sum(-2) / self.known_mask.sum(-1, keepdims=True)


class Pose(struct.PyTreeNode):
    """The estimate of the agent's position. Every array is zero at the start of an episode.

    Attributes:
        position: `[B, 2]` The position in the atlas's frame if `is_anchored`, and otherwise relative to the start.
        variance: `[B]` The variance of `position` along each axis.
        is_anchored: `[B]` Whether a known landmark has been seen in this episode.
        is_lost: `[B]` Whether the agent has been relocated, and has seen no known landmark since.
        visible_mask: `[B, landmarks]` The landmarks that were visible at the last correction.
    """

    position: Array
    variance: Array
    is_anchored: Array
    is_lost: Array
    visible_mask: Array

    @classmethod
    def create_initial(cls, batch_size: int, landmark_count: int) -> "Pose":
        """Return the pose at the start of an episode.

        Args:
            batch_size: The number of environments.
            landmark_count: The number of landmarks.
        """
        all_false = jnp.zeros(batch_size, bool)
        return cls(
            position=jnp.zeros((batch_size, 2)),
            variance=jnp.zeros(batch_size),
            is_anchored=all_false,
            is_lost=all_false,
            visible_mask=jnp.zeros((batch_size, landmark_count), bool),
        )


@dataclass(frozen=True)
class Localiser:
    """A Kalman filter for the position `x`, with one variance `v` for both axes.

        prediction:  x += motion,  v += (drift * |motion|)^2
        correction:  x += gain * (landmark position - offset - x),  gain = v / (v + blur^2)

    A landmark's position in the atlas is the weighted mean of `x + offset` over its sightings. A sighting is taken as
    the landmark comes into view, before that landmark has affected `x`.

    Attributes:
        drift: The assumed standard deviation of the odometry noise, as a fraction of the length of a move.
        blur: The assumed standard deviation of a landmark's sensed offset.
    """

    drift: float | Array
    blur: float | Array

    def integrate_motion(self, pose: Pose, motion: Array, is_relocated: Array) -> tuple[Pose, Array]:
        """Apply the filter's prediction step.

        Args:
            pose: The pose before the move.
            motion: `[B, 2]` The sensed displacement.
            is_relocated: `[B]` Whether the task has just moved the agent to another position.

        Returns:
            The pose after the move, and a mask `[B]` of the environments that were relocated before they were anchored.
            Their frame cannot be recovered, so their pose is reset and the caller must clear their goals and graph.
        """
        is_map_invalid = is_relocated & ~pose.is_anchored
        next_pose = pose.replace(
            position=pose.position + motion,
            variance=pose.variance + self.drift**2 * (motion**2).sum(-1),
            is_lost=pose.is_lost | is_relocated,
        )
        return clear_by_mask(next_pose, is_map_invalid), is_map_invalid

    def correct_pose(
        self, pose: Pose, atlas: LandmarkAtlas, landmark_offsets: Array, visible_mask: Array
    ) -> tuple[Pose, LandmarkAtlas, Array]:
        """Apply the filter's correction step, and add new sightings to the atlas.

        Args:
            pose: The result of `integrate_motion`.
            atlas: The learned positions of the landmarks.
            landmark_offsets: `[B, landmarks, 2]` Each landmark's sensed position relative to the agent.
            visible_mask: `[B, landmarks]` Whether each landmark is visible.

        Returns:
            The corrected pose, the updated atlas, and the shift `[B, 2]` of the coordinate frame, which the caller must
            add to every position that it has stored in this episode.
        """
        sighting_variance = pose.variance + self.blur**2
        is_tracking = pose.is_anchored & ~pose.is_lost
        errors = atlas.positions - landmark_offsets - pose.position[:, None]
        max_squared_error = MAX_SIGHTING_DEVIATIONS**2 * (sighting_variance + self.blur**2)[:, None]
        is_outlier = (errors**2).sum(-1) > max_squared_error
        recognised_mask = visible_mask & atlas.known_mask
        moved_mask = recognised_mask & is_outlier & is_tracking[:, None]

        # Landmark 0 defines the frame and cannot move. If it is an outlier, the pose is wrong, and is anchored again
        # from that landmark alone.
        is_reanchored = moved_mask[:, 0]
        is_tracking &= ~is_reanchored
        origin_mask = jnp.arange(visible_mask.shape[1]) == 0
        reference_mask = jnp.where(is_reanchored[:, None], origin_mask, recognised_mask & ~moved_mask)
        has_reference = reference_mask.any(-1)

        # Unless the filter is tracking, the gain is 1 and the landmarks alone determine the position.
        gain = has_reference * jnp.where(is_tracking, pose.variance / sighting_variance, 1)
        gain_per_landmark = gain / jnp.maximum(reference_mask.sum(-1), 1)
        correction = gain_per_landmark[:, None] * (reference_mask[..., None] * errors).sum(1)
        next_pose = Pose(
            position=pose.position + correction,
            variance=jnp.where(has_reference, gain * self.blur**2, pose.variance),
            is_anchored=pose.is_anchored | has_reference,
            is_lost=pose.is_lost & ~has_reference,
            visible_mask=visible_mask,
        )

        is_new_sighting = ~pose.visible_mask | ~atlas.known_mask | moved_mask
        update_mask = (is_tracking[:, None] & visible_mask & is_new_sighting).at[:, 0].set(False)
        sighted_positions = pose.position[:, None] + landmark_offsets
        next_atlas = _add_sightings(atlas, sighted_positions, sighting_variance, update_mask, moved_mask)

        # Anchoring moves the whole frame. A lost agent's stored positions are already in the atlas's frame.
        is_frame_shifted = ~is_tracking & ~pose.is_lost
        return next_pose, next_atlas, correction * is_frame_shifted[:, None]


def _add_sightings(
    atlas: LandmarkAtlas, positions: Array, variance: Array, update_mask: Array, moved_mask: Array
) -> LandmarkAtlas:
    """Return `atlas` with the sightings in `update_mask` added at weight `1 / variance`. Moved landmarks restart."""
    retention = jnp.where(update_mask, SIGHTING_DECAY * ~moved_mask, 1)
    sighting_weights = update_mask / variance[:, None]
    return LandmarkAtlas(
        position_sums=retention[..., None] * atlas.position_sums + sighting_weights[..., None] * positions,
        weights=retention * atlas.weights + sighting_weights,
    )
