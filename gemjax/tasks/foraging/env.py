"""The foraging environment.

Positions are in metres. Senses are in strides, where one stride is `task.speed` metres. In shapes, `S` is the number of
food sites.
"""

from pathlib import Path
from typing import override

import jax
import jax.numpy as jnp
import numpy as np
import shapely
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from gemjax.runtime.types import PRNGKey, SettingValue
from gemjax.settings.task_spec import COMPASS_DIRECTIONS
from gemjax.settings.tasks import ForagingSettings
from gemjax.tasks.base import MIN_UNIFORM_NOISE, BaseEnvironment, Observation, Params, StepResult, create_dict_space
from gemjax.tasks.foraging import geometry
from gemjax.tasks.foraging.arena import Arena, extract_segments
from gemjax.tasks.foraging.embeddings import read_embeddings
from gemjax.tasks.foraging.hunger import HungerState

ACTION_DIRECTIONS = np.concatenate([COMPASS_DIRECTIONS, np.zeros((1, 2), np.float32)])
"""`[A, 2]`. The unit vector of each action's move, and zeros for `STAY_ACTION`."""
STAY_ACTION = len(COMPASS_DIRECTIONS)
MIN_CLEAR_SIGHT_FRACTION = 0.98
"""The fraction of the line of sight to a landmark that must be clear. It is below 1 for landmarks on a wall."""


@struct.dataclass
class ForagingState(environment.EnvState):
    """The state of a `Foraging` episode.

    Attributes:
        position: `[2]`. The agent's position.
        sites: `[S, 2]`. The centre of each food site.
        regrow_times: `[S]`. The step from which each site has food again.
        has_found_food: Whether the last step found food.
        motion: `[3]`. The sense `motion`: the last move as sensed, in strides, and a flag that is 1 if the water maze
            has just relocated the agent.
        sight_error: `[2]`. This step's error in the sensed offset of every landmark, in strides.
        hunger: The drives, or None without `task.drives`.
    """

    position: Array
    sites: Array
    regrow_times: Array
    has_found_food: Array
    motion: Array
    sight_error: Array
    hunger: HungerState | None = None


class Foraging(BaseEnvironment):
    """Find hidden food sites, and return to them as their food regrows.

    With `task.mode=water_maze` there is one site, which is never depleted, and the agent is relocated to a random spot
    after each visit.

    The sense `fovea` holds the kind of food at the agent's position, and then the embedding of its place, if there are
    embeddings. `periphery` holds the distance to a wall in each compass direction, and then the landmarks' visibility
    flags, x offsets and y offsets.

    Attributes:
        arena: The arena.
        walls: `[walls, 2, 2]`. The arena's walls in float32.
        body_radius: The agent's radius.
        site_radius: The radius of a food site.
        site_kinds: `[S, kinds]`. The kind of food at each site, one-hot.
        embeddings: `[places, features]`. The features of each place, or None without `task.embeddings`.
        place_edges: `[edges, 2, 2]`. The edges of the outlines of all places.
        edge_place_indices: `[edges]`. The index of the place that each edge belongs to.
        has_drives: Whether the agent has drives, which then determine the reward for a meal.
        is_water_maze: Whether `task.mode` is `water_maze`.
    """

    settings: ForagingSettings

    name = "Foraging-gemjax"
    action_names = ("E", "NE", "N", "NW", "W", "SW", "S", "SE", "stay")
    episode_labels = ("sites",)

    @override
    def __init__(self, **options: SettingValue) -> None:
        super().__init__(**options)
        settings = self.settings
        self.has_drives = settings.drives
        self.is_water_maze = settings.mode == "water_maze"
        self.body_radius = settings.body
        self.site_radius = settings.site_radius
        self.arena = Arena.load(
            settings.arena,
            size=settings.size,
            body=self.body_radius,
            clearance=self.site_radius,
            coordinates=settings.coordinates,
        )
        self.walls = self.arena.walls.astype(np.float32)
        site_count = 1 if self.is_water_maze else settings.sites
        self.site_kinds = np.eye(settings.kinds, dtype=np.float32)[np.arange(site_count) % settings.kinds]

        places = self.arena.places
        self.embeddings = read_embeddings(Path(settings.embeddings), list(places)) if settings.embeddings else None
        edges_by_place = [
            extract_segments(shapely.get_rings(shapely.get_parts(outline))) for outline in places.values()
        ]
        self.place_edges = np.concatenate(edges_by_place).astype(np.float32)
        self.edge_place_indices = np.repeat(np.arange(len(places)), [len(edges) for edges in edges_by_place])

    @override
    def observation_space(self, params: Params = None) -> spaces.Dict:
        kind_count = self.site_kinds.shape[1]
        embedding_size = 0 if self.embeddings is None else self.embeddings.shape[1]
        sizes = {
            "fovea": kind_count + embedding_size,
            "periphery": len(COMPASS_DIRECTIONS) + 3 * len(self.arena.landmarks),
            "motion": 3,
        }
        if self.has_drives:
            sizes |= {"drives": kind_count, "outcomes": kind_count + 1, "effort": 1}
        return create_dict_space(sizes)

    def compute_site_mask(self, position: Array, sites: Array) -> Array:
        """Find the food site that contains a position.

        Args:
            position: `[2]`.
            sites: `[S, 2]`. The centres of the sites.

        Returns:
            A mask `[S]` with at most one true element. If several sites contain the position, it marks the nearest.
        """
        squared_distances = ((sites - position) ** 2).sum(-1)
        nearest_mask = jnp.arange(len(sites)) == jnp.argmin(squared_distances)
        return nearest_mask & (squared_distances <= self.site_radius**2)

    def find_place_index(self, position: Array) -> Array:
        """Find the place that contains a position.

        Args:
            position: `[2]`.

        Returns:
            The place's index in `arena.places`, or -1 if the position is in a gap between two places.
        """
        crossings = jnp.int32(geometry.find_crossed_edges(self.place_edges, position))
        crossing_counts = jax.ops.segment_sum(
            crossings, self.edge_place_indices, num_segments=len(self.arena.places), indices_are_sorted=True
        )
        inside_flags = crossing_counts % 2
        return jnp.where(inside_flags.any(), jnp.argmax(inside_flags), -1)

    @override
    def reset_env(self, key: PRNGKey, params: Params) -> tuple[Observation, ForagingState]:
        site_count = len(self.site_kinds)
        spot_count = 1 + site_count  # The start, and then the sites.
        noise = jax.random.uniform(key, (spot_count + int(self.has_drives),))
        spots = self._sample_spots(noise[:spot_count])
        hunger = None
        if self.has_drives:
            # Selecting a site and not a kind ensures that the arena has food for the active drive.
            baseline_drives = jnp.asarray(self.site_kinds)[jnp.int32(noise[-1] * site_count)]
            hunger = HungerState.from_baseline_drives(baseline_drives)
        state = ForagingState(
            time=jnp.int32(0),
            position=spots[0],
            sites=spots[1:],
            regrow_times=jnp.zeros(site_count, jnp.int32),
            has_found_food=jnp.bool(False),
            motion=jnp.zeros(3),
            sight_error=jnp.zeros(2),
            hunger=hunger,
        )
        return self.observe(key, state, None, params), state

    @override
    def step_env(
        self, key: PRNGKey, state: ForagingState, action: Array, params: Params
    ) -> StepResult[Observation, ForagingState]:
        # Six samples become three Gaussian vectors. The seventh selects the spot for a relocation.
        noise = jax.random.uniform(key, (7,), minval=MIN_UNIFORM_NOISE)
        motor_noise, odometry_noise, sight_noise = np.sqrt(2) * jax.lax.erf_inv(2 * noise[:6] - 1).reshape(3, 2)

        is_moving = action != STAY_ACTION
        direction = jnp.asarray(ACTION_DIRECTIONS)[action] + is_moving * params.motor_noise * motor_noise
        move = geometry.constrain_move(self.walls, state.position, params.speed * direction, self.body_radius)
        sensed_move = (move + params.odometry_noise * jnp.linalg.norm(move) * odometry_noise) / params.speed
        is_relocated = state.has_found_food & self.is_water_maze
        position = jnp.where(is_relocated, self._sample_spots(noise[6]), state.position + move)

        next_time = state.time + 1
        has_food_mask = self.is_water_maze | (next_time >= state.regrow_times)
        eaten_mask = self.compute_site_mask(position, state.sites) & has_food_mask & ~is_relocated
        next_state = state.replace(
            time=next_time,
            position=position,
            regrow_times=jnp.where(eaten_mask, next_time + params.regrow, state.regrow_times),
            has_found_food=eaten_mask.any(),
            motion=jnp.append(jnp.where(is_relocated, 0, sensed_move), is_relocated),
            sight_error=params.sight_noise * sight_noise,
        )

        labels = {"position": state.position, "place": self.find_place_index(state.position), "sites": state.sites}
        reward = jnp.float32(next_state.has_found_food)
        if state.hunger is not None:
            hunger = state.hunger.update_drives(
                meal=eaten_mask @ self.site_kinds,
                effort=is_moving,
                satiation=params.satiation,
                time_constant=params.hunger_time,
            )
            next_state = next_state.replace(hunger=hunger)
            reward = hunger.meal_value
            labels["wanted"] = (hunger.meal * hunger.baseline_drives).any()
        is_done = next_time >= params.steps
        return self.observe(key, next_state, action, params), next_state, reward, is_done, labels

    @override
    def observe(self, key: PRNGKey, state: ForagingState, action: Array | None, params: Params) -> Observation:
        observation = {
            "fovea": self._compute_fovea(state),
            "periphery": self._compute_periphery(state, params),
            "motion": state.motion,
        }
        if state.hunger is not None:
            observation |= state.hunger.observation_parts
        return observation

    def _sample_spots(self, noise: Array) -> Array:
        """Return a position `[..., 2]` from `arena.spots` for each element of the uniform `noise` `[...]`."""
        spots = jnp.asarray(self.arena.spots, jnp.float32)
        return spots.at[jnp.int32(noise * len(spots))].get(mode="clip")

    def _compute_fovea(self, state: ForagingState) -> Array:
        food_kind = (self.compute_site_mask(state.position, state.sites)[:, None] * self.site_kinds).sum(0)
        if self.embeddings is None:
            return food_kind
        place_index = self.find_place_index(state.position)
        embedding = (place_index >= 0) * jnp.asarray(self.embeddings)[place_index]
        return jnp.concatenate([food_kind, embedding])

    def _compute_periphery(self, state: ForagingState, params: Params) -> Array:
        direction_count = len(COMPASS_DIRECTIONS)
        landmark_offsets = self.arena.landmarks.astype(np.float32) - state.position
        rays = jnp.concatenate([COMPASS_DIRECTIONS, landmark_offsets])
        hit_fractions = geometry.cast_rays(self.walls, state.position, rays)
        wall_distances = jnp.minimum(hit_fractions[:direction_count], params.sight) / params.speed

        unobstructed_mask = hit_fractions[direction_count:] > MIN_CLEAR_SIGHT_FRACTION
        in_range_mask = (landmark_offsets**2).sum(-1) <= params.sight**2
        visibility_mask = unobstructed_mask & in_range_mask
        sensed_offsets = landmark_offsets / params.speed + state.sight_error
        # [3, landmarks]: the flag, x offset and y offset of a visible landmark, and zeros for the others.
        landmark_features = visibility_mask * jnp.concatenate([jnp.ones((1, len(visibility_mask))), sensed_offsets.T])
        return jnp.concatenate([wall_distances, landmark_features.ravel()])
