"""An example faculty of GEM, which stores the fovea of an episode's first step."""

from typing import NamedTuple, override

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from gemjax import agents
from gemjax.agents import Faculty, Inputs, Segment
from gemjax.settings.base import FacultySettings, Size, Weight


class PrimacySettings(FacultySettings):
    """A memory of the episode's first fovea."""

    units: Size = 8
    """Number of units in the code."""
    weight: Weight = 1.0
    """Weight of the reconstruction loss, which keeps the code informative."""


class Output(NamedTuple):
    """The `code` of the first fovea, `[..., units]`, and the mean squared `error` of its reconstruction, `[...]`."""

    code: Array
    error: Array


class Primacy(Faculty):
    """An autoencoder of the episode's first fovea, which is its state."""

    schema = PrimacySettings

    @override
    def initial_state(self, batch: int) -> Array:
        return jnp.zeros((batch, self.spec.fovea_size))

    @override
    @nn.compact
    def step(self, state: Array, inputs: Inputs) -> tuple[Array, Output]:
        fovea = inputs.observation[:, self.spec.fovea]
        state = jnp.where(inputs.first[:, None], fovea, state)
        code = jnp.tanh(nn.Dense(self.settings.units)(state))
        reconstruction = nn.Dense(self.spec.fovea_size)(code)
        error = ((reconstruction - state) ** 2).mean(-1)
        return state, Output(code, error)

    @override
    def read(self, output: Output) -> dict[str, Array]:
        return {"primacy": output.code}

    @override
    def activity(self, output: Output) -> dict[str, Array]:
        return {"primacy_error": output.error}

    @override
    def losses(self, output: Output, inputs: Inputs, segment: Segment) -> dict[str, Array]:
        return {"primacy": self.settings.weight * output.error}


agents.register_faculty("primacy", Primacy)
