"""The layout of a spatial task's observation."""

import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.settings.task_spec import COMPASS_DIRECTIONS, TaskSpec

WALL_SENSOR_COUNT = len(COMPASS_DIRECTIONS)
"""The number of wall distances, which come first in the observation entry `periphery`."""

LANDMARK_BLOCK_COUNT = 3
"""The number of blocks that follow, each with one value for each landmark: visibility, x offset and y offset."""


class SpatialSenses(struct.PyTreeNode):
    """The observation entries `motion` and `periphery` of a spatial task. Lengths are in strides.

    Attributes:
        motion: `[..., 2]` The sensed displacement of the last move.
        is_relocated: `[...]` Whether the task has just moved the agent to another position.
        wall_distances: `[..., 8]` The distance to the nearest wall in each compass direction.
        visible_mask: `[..., landmarks]` Whether each landmark is visible.
        landmark_offsets: `[..., landmarks, 2]` Each landmark's position relative to the agent.
    """

    motion: Array
    is_relocated: Array
    wall_distances: Array
    visible_mask: Array
    landmark_offsets: Array

    @classmethod
    def from_periphery(cls, periphery: Array, spec: TaskSpec) -> "SpatialSenses":
        """Return the senses in a real or imagined periphery.

        Args:
            periphery: `[..., P]` All observation entries except the fovea.
            spec: The task's specification, which gives the slice of each entry.
        """
        motion_entry = periphery[..., spec.get_periphery_slice("motion")]
        view_entry = periphery[..., spec.get_periphery_slice("periphery")]
        visibility, x_offsets, y_offsets = jnp.split(view_entry[..., WALL_SENSOR_COUNT:], LANDMARK_BLOCK_COUNT, -1)
        # The flags are thresholded at 0.5, because an imagined periphery holds their expected values.
        return cls(
            motion=motion_entry[..., :2],
            is_relocated=motion_entry[..., 2] > 0.5,
            wall_distances=view_entry[..., :WALL_SENSOR_COUNT],
            visible_mask=visibility > 0.5,
            landmark_offsets=jnp.stack([x_offsets, y_offsets], -1),
        )


def count_landmarks(spec: TaskSpec) -> int:
    """Return the number of landmarks in a spatial task.

    Args:
        spec: The task's specification.
    """
    entry_size = dict(spec.entry_sizes)["periphery"]
    return (entry_size - WALL_SENSOR_COUNT) // LANDMARK_BLOCK_COUNT
