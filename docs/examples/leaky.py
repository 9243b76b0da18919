"""An example agent, whose memory is a leaky average of its observations."""

from typing import override

import jax.numpy as jnp
from jax import Array

from gemjax import agents
from gemjax.agents import Appraisal, Decision, Percept, Segment, Unrolled
from gemjax.modules.controller import Controller
from gemjax.modules.recurrence import Run, once, through_time
from gemjax.settings.agents import AgentSettings
from gemjax.settings.base import Fraction


class LeakySettings(AgentSettings):
    """An agent whose memory is a leaky average."""

    keep: Fraction = 0.5
    """Fraction of the average that is kept from one step to the next."""


class Leaky(agents.Agent):
    """An actor and a critic that read the observation and its leaky average."""

    schema = LeakySettings

    @override
    def setup(self) -> None:
        self.controller = Controller(self.spec.action_size, self.spec.discrete, self.settings.width)

    @override
    def initial_memory(self, batch: int) -> Array:
        return jnp.zeros((batch, self.spec.observation_size))

    @override
    def act(self, memory: Array, percept: Percept, keys: Array) -> tuple[Array, Decision]:
        memory, features = self._update_memory(memory, percept, once)
        policy, value = self.controller(features)
        return memory, Decision(policy, Appraisal(value))

    @override
    def unroll(self, memory: Array, segment: Segment, keys: Array) -> Unrolled:
        _, features = self._update_memory(memory, segment.percept, through_time)
        policy, value = self.controller(features)
        return Unrolled(policy, value)

    def _update_memory(self, memory: Array, percept: Percept, run: Run) -> tuple[Array, Array]:
        """Return the average and the controller's features, for one step or for a sequence, depending on `run`."""
        keep = self.settings.keep

        def update_average(average: Array, observation: Array) -> Array:
            return keep * average + (1 - keep) * observation

        memory = run(update_average, memory, percept.observation, percept.first)  # `run` resets it where `first`
        return memory, jnp.concatenate([memory, percept.observation], -1)


agents.register("leaky", Leaky)
