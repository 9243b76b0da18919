"""An example adapter, which gives an xminigrid environment the four methods of gymnax 0.x."""

import xminigrid
from gymnax.environments import spaces
from jax import Array
from xminigrid.environment import EnvParams
from xminigrid.types import TimeStep

from gemjax.tasks import register_gymnax0


class XLand:
    """An xminigrid environment whose state is xminigrid's `TimeStep`."""

    def __init__(self, name: str = "MiniGrid-Empty-5x5") -> None:
        """Create the environment.

        Args:
            name: Its name in xminigrid. This becomes the setting `task.name`.
        """
        self.env, self.default_params = xminigrid.make(name)

    def observation_space(self, params: EnvParams) -> spaces.Box:
        """Return the space of observations.

        Args:
            params: The environment's parameters.
        """
        return spaces.Box(0, 255, self.env.observation_shape(params))

    def action_space(self, params: EnvParams) -> spaces.Discrete:
        """Return the space of actions.

        Args:
            params: The environment's parameters.
        """
        return spaces.Discrete(self.env.num_actions(params))

    def reset(self, key: Array, params: EnvParams) -> tuple[Array, TimeStep]:
        """Return the first observation and state of an episode.

        Args:
            key: A random key.
            params: The environment's parameters.
        """
        timestep = self.env.reset(params, key)
        return timestep.observation, timestep

    def step(
        self, key: Array, timestep: TimeStep, action: Array, params: EnvParams
    ) -> tuple[Array, TimeStep, Array, Array, dict]:
        """Return the next observation and state, the reward, whether the episode is done, and an empty `info`.

        Args:
            key: Unused, since the state holds xminigrid's own key.
            timestep: The state.
            action: The index of the action.
            params: The environment's parameters.
        """
        timestep = self.env.step(params, timestep, action)
        return timestep.observation, timestep, timestep.reward, timestep.last(), {}


register_gymnax0("XLand-example", XLand, longest=100)
