"""Spatially tuned cells. They have no learned params, so each can be called directly or from another module."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from gemjax.runtime.xla_hints import add_barrier

AnyArray = Array | np.ndarray
"""A jax array or a NumPy array."""

GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def create_sunflower_points(count: int) -> np.ndarray:
    """Create points that cover the unit disc evenly, on a spiral that turns by the golden angle.

    Args:
        count: The number of points.

    Returns:
        The coordinates, `[count, 2]`.
    """
    angles = GOLDEN_ANGLE * np.arange(count)
    radii = np.sqrt((np.arange(count) + 0.5) / count)
    directions = np.stack([np.cos(angles), np.sin(angles)])
    return (radii * directions).T.astype(np.float32)


def compute_safe_norm(vectors: Array) -> Array:
    """Compute the Euclidean norm, with derivatives of 0 instead of NaN at the origin.

    Args:
        vectors: The vectors, `[..., n]`.

    Returns:
        The norm over the last axis, `[...]`.
    """
    squared_norm = (vectors**2).sum(-1)
    is_nonzero = squared_norm > 0
    safe_squared_norm = jnp.where(is_nonzero, squared_norm, 1)  # the derivative of sqrt is infinite at 0
    return jnp.where(is_nonzero, jnp.sqrt(safe_squared_norm), 0)


def _compute_gaussian_rates(points: Array, centres: AnyArray, width: float | AnyArray) -> Array:
    """Return the rates `[..., n]` at `points` `[..., 2]` of Gaussian fields at `centres` `[..., n, 2]`."""
    x_offset = points[..., 0, None] - add_barrier(centres[..., 0])
    y_offset = points[..., 1, None] - add_barrier(centres[..., 1])
    return add_barrier(jnp.exp(-(x_offset**2 + y_offset**2) / (2 * width**2)))


class GridCells(nn.Module):
    """Grid cells, each the sum of three plane waves that are 120 degrees apart and peak at the cell's origin.

        rate = (sum_i cos(k_i . (x - origin)) + 1.5) / 4.5,     |k_i| = 4 pi / (sqrt(3) spacing)

    The source leaves the three phases free. Here they sum to zero, because only such phases give a hexagonal lattice.

    Attributes:
        spacing: The distance between neighbouring fields of each cell, `[n]`.
        orientation: The direction of each cell's first wave, in radians, `[n]`.
        origin: The position of one field of each cell, `[n, 2]`.
    """

    spacing: AnyArray
    orientation: AnyArray
    origin: AnyArray

    @classmethod
    def modules(cls, count: int, side: int, smallest: float | Array, ratio: float = 1.5) -> "GridCells":
        """Create grid modules of increasing spacing. The cells of a module share their spacing and orientation.

        Args:
            count: The number of modules.
            side: Each module has `side * side` cells, whose origins tile one unit cell of its lattice.
            smallest: The spacing of the first module.
            ratio: The spacing of a module divided by that of the previous one.

        Returns:
            A population of `count * side * side` cells.
        """
        module_index, *phase_indices = np.indices((count, side, side)).reshape(3, -1)
        spacing = smallest * ratio**module_index
        orientation = module_index * np.pi / 3 / count
        axis_angles = orientation + np.array([[np.pi / 6], [np.pi / 2]])
        lattice_axes = [np.cos(axis_angles), np.sin(axis_angles)]  # [coordinate, axis, n]
        unit_origin = np.einsum("an,dan->nd", np.array(phase_indices) / side, lattice_axes)
        return cls(spacing, orientation, unit_origin * spacing[:, None])

    def __call__(self, position: Array) -> Array:
        """Compute the firing rates at a position.

        Args:
            position: The coordinates, `[..., 2]`.

        Returns:
            The rates `[..., n]`, from 0 to 1.
        """
        x_offset = position[..., 0, None] - self.origin[:, 0]
        y_offset = position[..., 1, None] - self.origin[:, 1]
        wave_number = 4 * np.pi / (np.sqrt(3) * self.spacing)
        waves = []
        for wave_index in range(3):
            angle = self.orientation + wave_index * 2 * np.pi / 3
            distance = x_offset * jnp.cos(angle) + y_offset * jnp.sin(angle)
            waves.append(jnp.cos(wave_number * distance))
        return (waves[0] + waves[1] + waves[2] + 1.5) / 4.5  # the sum of the waves is in [-1.5, 3]


class PlaceCells(nn.Module):
    """Place cells with Gaussian fields.

        rate = exp(-|x - centre|^2 / (2 width^2))

    Attributes:
        centres: The centre of each cell's field, `[..., n, 2]`.
        width: The standard deviation of the fields: one for all cells, or one for each.
    """

    centres: AnyArray
    width: float | AnyArray

    def __call__(self, position: Array) -> Array:
        """Compute the firing rates at a position.

        Args:
            position: The coordinates, `[..., 2]`.

        Returns:
            The rates `[..., n]`, from 0 to 1.
        """
        return _compute_gaussian_rates(position, self.centres, self.width)


class LateralInhibition(nn.Module):
    """Recurrent inhibition in which a cell is suppressed by its neighbours, and not by distant cells.

        rate' = (rate + relu(drive - strength * sum_j W_ij rate_j)) / 2
        W_ij = exp(-|c_i - c_j|^2 / (2 reach^2)),     W_ii = 0

    The update is iterated from `rate = 0`. Each row of `W` is divided by its sum if that sum is above 1.

    Attributes:
        centres: The position `c` of each cell, `[n, 2]`.
        reach: The standard deviation of the inhibitory kernel, in the units of `centres`.
        strength: The gain of the inhibition.
        rounds: The number of iterations.
    """

    centres: AnyArray
    reach: float | Array
    strength: float | Array = 2.0
    rounds: int = 8

    def __call__(self, drive: Array) -> Array:
        """Compute the firing rates after `rounds` iterations.

        Args:
            drive: The excitatory input to each cell, `[..., n]`.

        Returns:
            The rates, `[..., n]`.
        """
        off_diagonal_mask = 1 - np.eye(len(self.centres))
        weights = _compute_gaussian_rates(jnp.asarray(self.centres), self.centres, self.reach) * off_diagonal_mask
        weights *= self.strength / jnp.maximum(weights.sum(0), 1)
        rates = jnp.zeros_like(drive)
        for _ in range(self.rounds):
            rates = (rates + nn.relu(drive - rates @ weights)) / 2
        return rates


class BorderCells(nn.Module):
    """Border cells, each tuned to a wall in one direction at a preferred distance.

        rate = exp(-(wall - distance)^2 / (2 width^2))

    Attributes:
        distances: The preferred distances. There is one cell for each direction and distance.
        width: The standard deviation of the tuning curve.
    """

    distances: tuple[float, ...] = (0.0,)
    width: float = 1.0

    def __call__(self, walls: Array) -> Array:
        """Compute the firing rates from the distances to the walls.

        Args:
            walls: The distance to the nearest wall in each direction, `[..., directions]`.

        Returns:
            The rates `[..., directions * distances]`, from 0 to 1.
        """
        offsets = walls[..., None] - np.array(self.distances)
        rates = jnp.exp(-(offsets**2) / (2 * self.width**2))
        return rates.reshape(*walls.shape[:-1], -1)


class ObjectVectorCells(nn.Module):
    """Object-vector cells, each tuned to any object at a preferred offset.

        rate = sum over visible objects of exp(-|offset - vector|^2 / (2 width^2))

    Attributes:
        vectors: The preferred offset of each cell, `[n, 2]`.
        width: The standard deviation of the fields.
    """

    vectors: AnyArray
    width: float = 1.0

    def __call__(self, offsets: Array, seen: Array) -> Array:
        """Compute the firing rates from the offsets of the objects.

        Args:
            offsets: The offset of each object, `[..., objects, 2]`.
            seen: A mask of the visible objects, `[..., objects]`.

        Returns:
            The rates, `[..., n]`.
        """
        rates_by_object = _compute_gaussian_rates(offsets, self.vectors, self.width)
        return (seen[..., None] * rates_by_object).sum(-2)
