"""Practice: training environments in which deliberation alone chooses the actions."""

from typing import override

import jax.numpy as jnp
from jax import Array

from gemjax.agents.gem.faculty import Faculty, Inputs
from gemjax.settings.faculties import PracticeSettings
from gemjax.settings.task_spec import TaskSpec


class PracticeFaculty(Faculty):
    """Makes the actor's policy uniform in a fixed fraction of the training environments.

    An agent with a good habit visits few states, and they all have nearly the same value, so its critic cannot guide
    deliberation. Practice environments teach the critic the values of states under deliberation, and expose the world
    model's errors.

    The state and the output are masks `[B]` that are true in practice environments. The critic reads the output as
    the feature `practice`. The lesion `actor` sets it in every environment. This faculty is gemjax's addition to GEM.
    """

    schema = PracticeSettings
    needs = "discrete actions and deliberation"

    @override
    def applies(self, spec: TaskSpec) -> bool:
        return spec.discrete and bool(self.agent.deliberation.enabled)

    @override
    def initial_state(self, batch: int) -> Array:
        return jnp.zeros(batch, bool)

    @override
    def training_state(self, batch: int) -> Array:
        # Selecting the indices at which the cumulative count increases spaces them evenly over the batch.
        cumulative_counts = jnp.floor(jnp.arange(batch + 1) * self.settings.share)
        return jnp.diff(cumulative_counts) > 0

    @override
    def reset(self, state: Array, first: Array) -> Array:
        return state

    @override
    def step(self, state: Array, inputs: Inputs) -> tuple[Array, Array]:
        is_actor_lesioned = "actor" in self.lesions
        return state, state | is_actor_lesioned

    @override
    def stored(self, output: Array) -> Array:
        return output

    @override
    def scored(self, output: Array) -> Array:
        return ~output

    @override
    def read(self, output: Array) -> dict[str, Array]:
        return {"practice": output[..., None].astype(float)}

    @override
    def silences(self, output: Array) -> Array:
        return output

    @override
    def lesion_names(self) -> list[str]:
        return []
