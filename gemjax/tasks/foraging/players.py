"""Scripted foragers, whose returns are the references for trained agents with and without memory.

In shapes, `S` is the number of food sites and `points` is the number of points in a `NavigationGrid`.
"""

import itertools
from dataclasses import dataclass
from typing import Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np
import shapely
from flax import struct
from jax import Array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import KDTree

from gemjax.runtime.types import PRNGKey
from gemjax.settings.task_spec import COMPASS_DIRECTIONS
from gemjax.tasks.base import Observation, Params
from gemjax.tasks.foraging import geometry
from gemjax.tasks.foraging.arena import create_lattice
from gemjax.tasks.foraging.env import ACTION_DIRECTIONS, STAY_ACTION, Foraging, ForagingState

TURN_COSINE = 0.7
"""Approximately the cosine of 45 degrees, the angle by which `Wanderer` turns."""
GRID_POINTS_PER_STRIDE = 2.5
MAX_GRID_SIZE = 48
"""The maximum number of grid points along the arena's longer side."""
MAX_EDGE_SPACINGS = 3.3
"""Two grid points are connected if they are closer than this many grid spacings, with no wall between them."""
UNREACHABLE_PATH_LENGTH = 1e6
SITE_ENTRY_FRACTION = 0.85
"""`IdealForager` aims to end a move within this fraction of a site's radius, which leaves a margin for motor noise."""


class ScriptedForager[MemoryT](Protocol):
    """A policy for `Foraging` that jax can trace. `MemoryT` is the pytree that it carries between steps."""

    def create_memory(self) -> MemoryT:
        """Return the memory at the start of an episode."""
        ...

    def select_action(
        self, memory: MemoryT, observation: Observation, state: ForagingState, key: PRNGKey
    ) -> tuple[MemoryT, Array]:
        """Select the action for one step.

        Args:
            memory: The memory from the previous step.
            observation: The environment's latest observation.
            state: The environment's state, for a player with privileged information.
            key: The random key for this step.

        Returns:
            The new memory, and the action index.
        """
        ...


def play_episode[MemoryT](env: Foraging, params: Params, player: ScriptedForager[MemoryT], key: PRNGKey) -> Array:
    """Play one episode with a scripted forager.

    Args:
        env: The environment.
        params: The task's traced settings. `params.steps` must not be a tracer.
        player: The forager.
        key: The random key for the environment and the forager.

    Returns:
        The rewards `[T]`.
    """

    def run_step(
        carry: tuple[MemoryT, Observation, ForagingState], keys: PRNGKey
    ) -> tuple[tuple[MemoryT, Observation, ForagingState], Array]:
        memory, observation, state = carry
        memory, action = player.select_action(memory, observation, state, keys[0])
        observation, state, reward, _, _ = env.step_env(keys[1], state, action, params)
        return (memory, observation, state), reward

    reset_key, episode_key = jax.random.split(key)
    observation, state = env.reset_env(reset_key, params)
    step_keys = jax.random.split(episode_key, (params.steps, 2))
    _, rewards = jax.lax.scan(run_step, (player.create_memory(), observation, state), step_keys)
    return rewards


@dataclass(frozen=True)
class Wanderer:
    """A memoryless forager that keeps its heading, turns at random and avoids walls.

    Like the `mlp` agent, it uses only the current observation and its last action.

    Attributes:
        wall_margin: It avoids directions in which a wall is nearer than this many strides.
        turn_probability: The probability that it turns by 45 degrees on a step.
        stay_probability: The probability that it does not move on a step when it is at a food site.
    """

    wall_margin: float | Array = 1.5
    turn_probability: float | Array = 0.1
    stay_probability: float | Array = 0.0

    def create_memory(self) -> Array:
        """Return the last action at the start of an episode, which is `STAY_ACTION`."""
        return jnp.int32(STAY_ACTION)

    def select_action(
        self, memory: Array, observation: Observation, state: ForagingState, key: PRNGKey
    ) -> tuple[Array, Array]:
        """Select the action for one step.

        Args:
            memory: The last action.
            observation: The environment's latest observation.
            state: Unused.
            key: The random key for this step.

        Returns:
            The action index twice: as the new memory, and as the action.
        """
        direction_count = len(COMPASS_DIRECTIONS)
        noise = jax.random.uniform(key, (direction_count + 2,))
        is_turning = noise[0] < self.turn_probability
        is_staying = observation["fovea"].any() & (noise[1] < self.stay_probability)

        heading_cosines = COMPASS_DIRECTIONS @ jnp.asarray(ACTION_DIRECTIONS)[memory]
        heading_scores = jnp.where(is_turning, -abs(heading_cosines - TURN_COSINE), heading_cosines) + 0.2 * noise[2:]
        wall_distances = observation["periphery"][:direction_count]
        proximity_penalty = 10 * jnp.maximum(self.wall_margin - wall_distances, 0)
        # The heading scores span less than 3, so any direction outside the margin outranks all directions inside it.
        margin_penalty = 3 * (wall_distances < self.wall_margin)
        move_action = jnp.argmax(heading_scores - proximity_penalty - margin_penalty)
        action = jnp.where(is_staying, STAY_ACTION, move_action)
        return action, action


class ForagerMemory(struct.PyTreeNode):
    """The memory of an `IdealForager`.

    Attributes:
        searched_mask: `[points]`. The grid points at which no undiscovered site can be.
        found_mask: `[S]`. The sites that the forager has entered.
    """

    searched_mask: Array
    found_mask: Array


@dataclass(frozen=True)
class NavigationGrid:
    """A lattice of points on an arena's floor, with the shortest paths between them.

    Attributes:
        points: `[points, 2]`. The positions, in metres.
        path_lengths: `[points, points]`. The length of the shortest path around the walls, in strides.
        coverage: `[points, points]`. 1 if a site at one point would be found from the other, and otherwise 0.
        excluded_mask: `[points]`. The points at which the task never puts a site.
    """

    points: np.ndarray
    path_lengths: np.ndarray
    coverage: np.ndarray
    excluded_mask: np.ndarray

    @classmethod
    def from_env(cls, env: Foraging, params: Params) -> Self:
        """Return the grid for an environment's arena.

        Args:
            env: The environment.
            params: The task's traced settings. `params.speed` must not be a tracer.
        """
        floor = env.arena.floor
        grid_size = min(round(GRID_POINTS_PER_STRIDE * max(floor.bounds) / params.speed), MAX_GRID_SIZE)
        lattice = create_lattice(floor, grid_size)
        points = lattice[shapely.contains_xy(floor, *lattice.T)].astype(np.float32)
        distances = np.linalg.norm(points - points[:, None], axis=-1)
        spacing = distances[distances > 0].min()

        nearby_pairs = np.argwhere((distances > 0) & (distances < MAX_EDGE_SPACINGS * spacing))
        unobstructed_mask = shapely.contains(floor, shapely.linestrings(points[nearby_pairs]))
        edge_indices = tuple(nearby_pairs[unobstructed_mask].T)
        edge_lengths = np.zeros_like(distances)  # `shortest_path` reads 0 as no edge.
        edge_lengths[edge_indices] = distances[edge_indices] / params.speed
        path_lengths = np.minimum(shortest_path(edge_lengths), UNREACHABLE_PATH_LENGTH).astype(np.float32)

        spot_distances, _ = KDTree(env.arena.spots).query(points)
        return cls(
            points=points,
            path_lengths=path_lengths,
            coverage=(path_lengths * params.speed < env.site_radius).astype(np.float32),
            excluded_mask=spot_distances > spacing / 2,
        )

    def compute_distances(self, positions: Array) -> Array:
        """Compute the straight-line distance from each position to every grid point.

        Args:
            positions: `[..., 2]`, in metres.

        Returns:
            The distances `[..., points]`, in metres.
        """
        return jnp.linalg.norm(self.points - positions[..., None, :], axis=-1)

    def find_nearest_indices(self, positions: Array) -> Array:
        """Find the grid point that is nearest to each position.

        Args:
            positions: `[..., 2]`, in metres.

        Returns:
            Indices into `points`, `[...]`.
        """
        return jnp.argmin(self.compute_distances(positions), -1)


@dataclass(frozen=True)
class IdealForager:
    """A forager with privileged information, whose return is the reference for agents with memory.

    It is given the walls and its true position, and learns the centre of a site by entering the site. While some site
    is undiscovered, it heads for the point with the most unsearched area per distance. After that, it plans the order
    in which to visit the sites.

    Attributes:
        env: The environment.
        params: The task's traced settings.
        grid: The navigation grid of `env`.
        max_detour: While a site is undiscovered, it interrupts its search only for food within this many strides.
        distance_offset: The strides added to the distance to each unsearched area. A lower value favours nearer areas.
    """

    env: Foraging
    params: Params
    grid: NavigationGrid
    max_detour: float | Array = 3.0
    distance_offset: float | Array = 8.0

    def create_memory(self) -> ForagerMemory:
        """Return the memory at the start of an episode, in which no site has been found."""
        return ForagerMemory(
            searched_mask=jnp.asarray(self.grid.excluded_mask),
            found_mask=jnp.zeros(len(self.env.site_kinds), bool),
        )

    def select_action(
        self, memory: ForagerMemory, observation: Observation, state: ForagingState, key: PRNGKey
    ) -> tuple[ForagerMemory, Array]:
        """Select the action for one step.

        Args:
            memory: The memory from the previous step.
            observation: Unused.
            state: The environment's state.
            key: Unused.

        Returns:
            The new memory, and the action index.
        """
        memory = self._update_memory(memory, state)
        is_searching, site_index = self._select_goal(memory, state)
        end_positions = self._predict_end_positions(state.position)
        search_costs = self._compute_search_costs(memory, state.position, end_positions)
        approach_costs = self._compute_approach_costs(memory, state.sites, site_index, end_positions)
        return memory, jnp.argmin(jnp.where(is_searching, search_costs, approach_costs))

    def _update_memory(self, memory: ForagerMemory, state: ForagingState) -> ForagerMemory:
        """Return `memory` with the area and any site at the current position marked."""
        searched_mask = memory.searched_mask | (self.grid.compute_distances(state.position) < self.env.site_radius)
        # A site that overlaps another can be missed, so the search restarts once it has covered every point.
        searched_mask = jnp.where(searched_mask.all(), self.grid.excluded_mask, searched_mask)
        found_mask = memory.found_mask | self.env.compute_site_mask(state.position, state.sites)
        return ForagerMemory(searched_mask=searched_mask, found_mask=found_mask)

    def _get_path_lengths(self, positions: Array) -> Array:
        """Return the path lengths `[..., points]` in strides from `positions` `[..., 2]` to every grid point."""
        return jnp.asarray(self.grid.path_lengths)[self.grid.find_nearest_indices(positions)]

    def _select_goal(self, memory: ForagerMemory, state: ForagingState) -> tuple[Array, Array]:
        """Return whether to search on this step, and the index of the site to approach otherwise."""
        site_points = self.grid.find_nearest_indices(state.sites)
        steps_until_regrown = (state.regrow_times - state.time) * (not self.env.is_water_maze)
        wait_steps = jnp.where(memory.found_mask, steps_until_regrown, jnp.inf)
        travel_steps = self._get_path_lengths(state.position)[site_points] - self.env.site_radius / self.params.speed
        site_path_lengths = self._get_path_lengths(state.sites)[:, site_points]
        planned_site_index = self._plan_next_site(travel_steps, site_path_lengths, wait_steps)

        # A detour is possible only to a known site that will have food on arrival.
        detour_steps = jnp.where(wait_steps <= jnp.maximum(travel_steps, 0) + 1, travel_steps, jnp.inf)
        has_found_all = memory.found_mask.all()
        is_searching = ~has_found_all & (detour_steps.min() > self.max_detour)
        return is_searching, jnp.where(has_found_all, planned_site_index, jnp.argmin(detour_steps))

    def _plan_next_site(self, travel_steps: Array, site_path_lengths: Array, wait_steps: Array) -> Array:
        """Plan the visits to up to four sites, or to two if there are more than six sites.

        Args:
            travel_steps: `[S]`. The steps from the forager to the edge of each site.
            site_path_lengths: `[S, S]`. The steps between the centres of the sites.
            wait_steps: `[S]`. The steps until each site has food.

        Returns:
            The first site of the route that minimises the sum of its meal times, with the last counted three times.
        """
        site_count = len(travel_steps)
        route_length = min(site_count, 4 if site_count <= 6 else 2)
        routes = np.array(list(itertools.permutations(range(site_count), route_length)))
        site_radius_strides = self.env.site_radius / self.params.speed

        meal_times = jnp.maximum(jnp.maximum(travel_steps, 1), wait_steps)[routes[:, 0]]
        total_meal_times = meal_times
        for previous_sites, next_sites in itertools.pairwise(routes.T):
            leg_steps = jnp.maximum(site_path_lengths[previous_sites, next_sites] - site_radius_strides, 1)
            meal_times = jnp.maximum(meal_times + leg_steps, wait_steps[next_sites])
            total_meal_times = total_meal_times + meal_times
        return jnp.asarray(routes[:, 0])[jnp.argmin(total_meal_times + 2 * meal_times)]

    def _predict_end_positions(self, position: Array) -> Array:
        """Return the position `[A, 2]` after each action, without motor noise."""

        def constrain_move(move: Array) -> Array:
            return geometry.constrain_move(self.env.walls, position, move, self.env.body_radius)

        return position + jax.vmap(constrain_move)(self.params.speed * ACTION_DIRECTIONS)

    def _compute_search_costs(self, memory: ForagerMemory, position: Array, end_positions: Array) -> Array:
        """Return each action's cost `[A]`: the distance left to the best point to search, less a bonus for new area."""
        unsearched_counts = ~memory.searched_mask @ self.grid.coverage
        goal_point = jnp.argmax(unsearched_counts / (self._get_path_lengths(position) + self.distance_offset))
        end_points = self.grid.find_nearest_indices(end_positions)
        coverage_bonus = 2 * unsearched_counts[end_points] / self.grid.coverage.sum(0).max()
        return jnp.asarray(self.grid.path_lengths)[goal_point, end_points] - coverage_bonus

    def _compute_approach_costs(
        self, memory: ForagerMemory, sites: Array, site_index: Array, end_positions: Array
    ) -> Array:
        """Return each action's cost `[A]` for reaching site `site_index`. It is negative if the action enters it."""
        site_points = self.grid.find_nearest_indices(sites)
        end_points = self.grid.find_nearest_indices(end_positions)
        centre_distances = jnp.linalg.norm(end_positions - sites[site_index], axis=-1)
        entry_mask = centre_distances < SITE_ENTRY_FRACTION * self.env.site_radius
        entry_mask &= jax.vmap(self.env.compute_site_mask, (0, None))(end_positions, sites)[:, site_index]

        # Among the actions that enter the site, prefer the one that ends nearest to the other known sites.
        other_site_mask = memory.found_mask & (jnp.arange(len(sites)) != site_index)
        onward_lengths = jnp.where(other_site_mask, self._get_path_lengths(sites)[:, end_points].T, 0).mean(-1)
        remaining_lengths = jnp.asarray(self.grid.path_lengths)[site_points[site_index], end_points]
        return jnp.where(entry_mask, 0.01 * onward_lengths - 10, remaining_lengths)
