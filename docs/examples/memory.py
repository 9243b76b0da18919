"""An example memory, which can be a baseline or a faculty of GEM."""

from typing import override

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from gemjax import agents
from gemjax.memory import Memory


class Averages(Memory):
    """A leaky average of each input feature, with a learned time constant.

    Attributes:
        longest: The largest initial time constant, in steps. It has a default, so it becomes a setting.
    """

    longest: float = 100.0

    @override
    def initial_state(self, batch: int) -> Array:
        return jnp.zeros((batch, self.width))

    @override
    @nn.compact
    def step(self, state: Array, inputs: Array) -> tuple[Array, Array]:
        log_time = self.param("log_time", lambda _: jnp.linspace(0, jnp.log(self.longest), self.width))
        update_rate = nn.sigmoid(-log_time)
        state += update_rate * (inputs - state)
        return state, state


agents.register_memory("averages", Averages)
