"""The passive T-maze of Ni et al. (2023): the agent sees a cue, walks along a corridor, and turns to the cued side."""

from typing import override

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

# The displacement of each action, along the corridor and across it.
FORWARD_MOVES = np.array([1, 0, -1, 0])
SIDEWAYS_MOVES = np.array([0, 1, 0, -1])


@struct.dataclass
class State(environment.EnvState):
    """The state of one environment."""

    distance: Array  # the number of cells from the start of the corridor
    goal: Array  # the rewarded side: 1 or -1


class TMaze(environment.Environment):
    """A T-maze with exactly enough steps to reach an arm. Each step on which `distance < time` costs `1 / length`."""

    bootstrap = False  # the time limit is the real end of the episode

    def __init__(self, length: int = 100) -> None:
        """Create the task.

        Args:
            length: The number of steps from the start to the junction. It becomes the setting `task.length`.
        """
        self.length = length

    @override
    @property
    def default_params(self) -> environment.EnvParams:
        return environment.EnvParams(max_steps_in_episode=self.length + 1)

    @override
    def reset_env(self, key: Array, params: environment.EnvParams) -> tuple[Array, State]:
        state = State(time=0, distance=jnp.int32(0), goal=jax.random.rademacher(key, ()))
        return self._build_observation(state), state

    @override
    def step_env(
        self, key: Array, state: State, action: Array, params: environment.EnvParams
    ) -> tuple[Array, State, Array, Array, dict]:
        is_terminated = state.time == self.length
        is_correct = (state.distance == self.length) & (jnp.take(SIDEWAYS_MOVES, action) == state.goal)
        distance = jnp.clip(state.distance + jnp.take(FORWARD_MOVES, action), 0, self.length)
        next_state = state.replace(time=state.time + 1, distance=distance)
        is_late = distance < next_state.time
        reward = jnp.where(is_terminated, is_correct, is_late / -self.length)
        return self._build_observation(next_state), next_state, reward, is_terminated, {"correct": is_correct}

    def _build_observation(self, state: State) -> Array:
        is_at_junction = state.distance == self.length
        cue = state.goal * (state.time == 0)  # the goal is visible only on the first step
        return jnp.array([is_at_junction, cue], float)

    @override
    def observation_space(self, params: environment.EnvParams) -> spaces.Box:
        return spaces.Box(-1, 1, (2,))

    @override
    def action_space(self, params: environment.EnvParams) -> spaces.Discrete:
        return spaces.Discrete(len(FORWARD_MOVES))


gymnax.register("TMaze-example", TMaze)
