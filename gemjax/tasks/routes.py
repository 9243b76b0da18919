"""The revaluation and detour tasks: walk two routes, see one of them change, and then choose between them."""

from typing import override

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from gemjax.runtime.types import PRNGKey
from gemjax.settings.task_spec import ACTION_MASK_NAME
from gemjax.settings.tasks import RoutesSettings
from gemjax.tasks.base import BaseEnvironment, Observation, Params, StepResult, create_dict_space

OUTCOME_REWARDS = np.array([0, 0.5, 1], np.float32)
"""The reward of each outcome that a route can end in."""

# Walks 0 and 1 are the learning phase.
CHANGE_WALK_INDEX = 2
CHOICE_WALK_INDEX = 3


@struct.dataclass
class RoutesState(environment.EnvState):
    """The state of a `Routes` episode.

    Attributes:
        route_outcomes: `[2, 2]`. Indices into `OUTCOME_REWARDS`. Row 0 is before the change and row 1 is after it.
            Column 0 is the left route and column 1 is the right route.
        door_indices: `[4]`. The door of each walk. `door % 2` is its route, and `door // 2` is its pair of doors.
        has_equal_outcomes: Whether both routes have the same outcome throughout this episode.
    """

    route_outcomes: Array
    door_indices: Array
    has_equal_outcomes: Array


class Routes(BaseEnvironment):
    """Two routes from one start, each of which is entered by a front door or a back door.

    An episode has four walks: one along each route, one along the route that has changed, and a final one. The final
    walk uses the pair of doors that the first three did not.

    In half of the training episodes both routes have the same outcome, and the agent chooses its route. In the other
    half the action mask forces every walk. A choice therefore never affects the reward during training. The setting
    `probe` makes the final walk a free choice, for evaluation.
    """

    settings: RoutesSettings

    name = "Routes-gemjax"
    phase_names = ("learning", "change", "choice")
    action_names = ("front left", "front right", "back left", "back right")
    scored_apart = ("reversed",)

    @override
    def observation_space(self, params: Params = None) -> spaces.Dict:
        sizes = {
            "fovea": len(OUTCOME_REWARDS),
            "periphery": 1 + 2 * self.settings.length,
            ACTION_MASK_NAME: self.num_actions,
        }
        return create_dict_space(sizes, low=0, high=1)

    @override
    def reset_env(self, key: PRNGKey, params: Params) -> tuple[Observation, RoutesState]:
        outcome_key, coin_key = jax.random.split(key)
        changed_route, first_route, last_route, door_pair, equal_outcomes_coin = jax.random.randint(
            coin_key, (5,), 0, 2
        )
        route_outcomes = self._sample_route_outcomes(outcome_key, changed_route)
        has_equal_outcomes = (equal_outcomes_coin == 1) & (not self.settings.probe)
        door_indices = jnp.int32([first_route, 1 - first_route, changed_route, 2 + last_route])
        state = RoutesState(
            time=jnp.int32(0),
            route_outcomes=jnp.where(has_equal_outcomes, route_outcomes[1, 0], route_outcomes),
            door_indices=door_indices ^ (2 * door_pair),  # `door_pair` = 1 swaps the front and back doors.
            has_equal_outcomes=has_equal_outcomes,
        )
        return self.observe(key, state, None, params), state

    @override
    def step_env(
        self, key: PRNGKey, state: RoutesState, action: Array, params: Params
    ) -> StepResult[Observation, RoutesState]:
        walk_index, depth = self._get_progress(state)
        is_at_start = depth == 0
        is_legal_choice = is_at_start & self._compute_action_mask(state)[action]
        door_index = jnp.where(is_legal_choice, action, state.door_indices[walk_index])
        next_state = state.replace(time=state.time + 1, door_indices=state.door_indices.at[walk_index].set(door_index))

        # [2]: before and after the change, positive if the right route has the better outcome.
        right_advantage = state.route_outcomes[:, 1] - state.route_outcomes[:, 0]
        is_choice_walk = walk_index == CHOICE_WALK_INDEX
        info = {
            "trial_end": is_choice_walk & is_at_start & ~state.has_equal_outcomes,
            "correct": door_index % 2 == (right_advantage[1] > 0),
            "reversed": right_advantage[0] * right_advantage[1] < 0,
            "phase": jnp.maximum(walk_index - 1, 0),
        }
        is_at_end = depth == self.settings.length
        reward = is_at_end * jnp.asarray(OUTCOME_REWARDS)[self._get_route_outcome(state, walk_index)]
        is_done = is_at_end & is_choice_walk
        return self.observe(key, next_state, action, params), next_state, reward, is_done, info

    @override
    def observe(self, key: PRNGKey, state: RoutesState, action: Array | None, params: Params) -> Observation:
        walk_index, depth = self._get_progress(state)
        route_length = self.settings.length
        outcome = jax.nn.one_hot(self._get_route_outcome(state, walk_index), len(OUTCOME_REWARDS))
        route_index = state.door_indices[walk_index] % 2
        # Location 0 is the start. The steps of the left route follow, and then those of the right route.
        location_index = (depth > 0) * (depth + route_length * route_index)
        return {
            "fovea": (depth == route_length) * outcome,
            "periphery": jax.nn.one_hot(location_index, 1 + 2 * route_length),
            ACTION_MASK_NAME: jnp.float32(self._compute_action_mask(state)),
        }

    def _sample_route_outcomes(self, key: PRNGKey, changed_route: Array) -> Array:
        """Return the outcome indices `[2, 2]` of both routes, before and after the change."""
        left_outcome, right_outcome, changed_outcome = jax.random.permutation(key, len(OUTCOME_REWARDS))
        if self.settings.change == "detour":
            # The routes start with outcomes 1 and 2, and the changed route is blocked (outcome 0). It is the better
            # route in half of the episodes.
            initial_outcomes = [1 + (left_outcome > right_outcome), 1 + (left_outcome < right_outcome)]
            return jnp.int32([initial_outcomes, initial_outcomes]).at[1, changed_route].set(0)
        initial_outcomes = [left_outcome, right_outcome]
        return jnp.int32([initial_outcomes, initial_outcomes]).at[1, changed_route].set(changed_outcome)

    def _get_progress(self, state: RoutesState) -> tuple[Array, Array]:
        """Return the index of the current walk, and the depth: the number of steps taken along its route."""
        return jnp.divmod(state.time, self.settings.length + 1)

    def _get_route_outcome(self, state: RoutesState, walk_index: Array) -> Array:
        """Return the index of the outcome at the end of walk `walk_index`."""
        is_after_change = walk_index >= CHANGE_WALK_INDEX
        route_index = state.door_indices[walk_index] % 2
        return state.route_outcomes[jnp.int32(is_after_change), route_index]

    def _compute_action_mask(self, state: RoutesState) -> Array:
        """Return the legal actions `[A]`. Past the start, every action is legal and moves forward."""
        walk_index, depth = self._get_progress(state)
        doors = np.arange(self.num_actions)
        scheduled_door = state.door_indices[walk_index]
        is_free_choice = state.has_equal_outcomes | ((walk_index == CHOICE_WALK_INDEX) & self.settings.probe)
        same_pair_mask = doors // 2 == scheduled_door // 2
        return (depth > 0) | (doors == scheduled_door) | (is_free_choice & same_pair_mask)
