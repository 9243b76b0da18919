"""Ray casting and collision handling for one agent, in jax.

Walls are an array `[W, 2, 2]`, which holds the x and y coordinates of the two ends of each straight wall.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

MOVE_SCALES = np.array([[1, 1], [1, 0], [0, 1], [0.5, 0.5]], np.float32)
"""The factors that give the candidates for a move: the whole move, its x component, its y component, and its half."""

WALL_END_OVERLAP = 1e-4
"""The fraction of its length by which a wall is extended at each end, so that rounding lets no ray through a corner."""


def cast_rays(walls: np.ndarray, origin: Array, rays: Array | np.ndarray) -> Array:
    """Find where each ray first hits a wall.

    Args:
        walls: `[W, 2, 2]`.
        origin: `[2]`. The point at which all rays start.
        rays: `[n, 2]`. The direction vectors, of any length.

    Returns:
        `[n]`. The smallest t >= 0 for which `origin + t * ray` is on a wall, or infinity if there is none.
    """
    wall_vectors = (walls[:, 1] - walls[:, 0])[:, None]
    wall_starts = (walls[:, 0] - origin)[:, None]
    rays = rays[None]
    # Solve ray_fraction * ray = wall_start + wall_fraction * wall_vector for each wall and ray, [W, n].
    determinants = _compute_cross_product(rays, wall_vectors)
    ray_fractions = _compute_cross_product(wall_starts, wall_vectors) / determinants
    wall_fractions = _compute_cross_product(wall_starts, rays) / determinants
    hit_mask = (ray_fractions >= 0) & (abs(wall_fractions - 0.5) <= 0.5 + WALL_END_OVERLAP)
    return jnp.where(hit_mask, ray_fractions, jnp.inf).min(0)


def compute_wall_distances(walls: np.ndarray, points: Array) -> Array:
    """Compute the distance from each point to the nearest wall.

    Args:
        walls: `[W, 2, 2]`.
        points: `[n, 2]`.

    Returns:
        The distances `[n]`.
    """
    wall_vectors = walls[:, 1] - walls[:, 0]
    wall_x = wall_vectors[:, None, 0]
    wall_y = wall_vectors[:, None, 1]
    # [W, n]: each point relative to the start of each wall.
    point_x = points[:, 0] - walls[:, None, 0, 0]
    point_y = points[:, 1] - walls[:, None, 0, 1]
    nearest_fractions = jnp.clip((point_x * wall_x + point_y * wall_y) / (wall_x**2 + wall_y**2), 0, 1)
    squared_distances = (point_x - nearest_fractions * wall_x) ** 2 + (point_y - nearest_fractions * wall_y) ** 2
    return jnp.sqrt(squared_distances.min(0))


def constrain_move(walls: np.ndarray, position: Array, intended_move: Array, body_radius: float) -> Array:
    """Shorten a move so that the agent does not collide with a wall.

    Args:
        walls: `[W, 2, 2]`.
        position: `[2]`. The agent's centre.
        intended_move: `[2]`. The displacement that the agent attempts.
        body_radius: The agent's radius.

    Returns:
        The displacement `[2]`: the longest candidate of `MOVE_SCALES` that crosses no wall and ends at least
        `body_radius` from every wall, or zeros if there is none.
    """
    candidates = MOVE_SCALES * intended_move
    clear_path_mask = cast_rays(walls, position, candidates) > 1
    clear_end_mask = compute_wall_distances(walls, position + candidates) >= body_radius
    valid_mask = clear_path_mask & clear_end_mask
    squared_lengths = jnp.where(valid_mask, (candidates**2).sum(-1), 0)
    can_move = valid_mask.any() & (squared_lengths.max() > 0)
    return jnp.where(can_move, candidates[jnp.argmax(squared_lengths)], 0)


def find_crossed_edges(edges: np.ndarray, point: Array) -> Array:
    """Find the edges that a ray from `point` in the positive x direction crosses.

    The point is inside a polygon if the ray crosses an odd number of the polygon's edges.

    Args:
        edges: `[n, 2, 2]`. The two ends of each edge.
        point: `[2]`.

    Returns:
        A boolean mask `[n]`.
    """
    (start_x, start_y), (end_x, end_y) = edges.transpose(1, 2, 0)
    straddle_mask = (start_y > point[1]) != (end_y > point[1])
    crossing_x = start_x + (point[1] - start_y) * (end_x - start_x) / (end_y - start_y)
    return straddle_mask & (point[0] < crossing_x)


def _compute_cross_product(left: Array | np.ndarray, right: Array | np.ndarray) -> Array:
    """Return the scalar cross product `[...]` of the vectors `left` and `right`, each `[..., 2]`."""
    return jnp.asarray(left[..., 0] * right[..., 1] - left[..., 1] * right[..., 0])
