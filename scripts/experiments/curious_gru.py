"""A plugin that registers `agent.kind=curious_gru`: the GRU baseline with a bonus and a prediction loss like GEM's."""

from typing import ClassVar, override

import jax.numpy as jnp
import optax
from jax import Array

from gemjax.agents import Appraisal, Decision, Percept, Segment, Unrolled, following, register
from gemjax.agents.gem.faculty import compute_salience
from gemjax.agents.interface import MemoryState
from gemjax.agents.recurrent import RecurrentAgent
from gemjax.memory import GRU
from gemjax.modules.layers import Dense
from gemjax.modules.recurrence import clear_by_mask, select_by_mask
from gemjax.settings.agents import VisualAgentSettings

MAX_SEEN_STIMULI = 4


class CuriousSettings(VisualAgentSettings):
    """The settings of `CuriousGRU`."""

    bonus: float = 0.3
    """The bonus for the first look at a stimulus in an episode. It is about the size of GEM's curiosity bonus."""
    anneal_steps: float = 2e6
    """The step at which the bonus reaches zero. With GEM's value, it would end long before a GRU learns."""
    prediction_weight: float = 1.0
    """The weight of the squared error in predicting the next observation."""


class CuriousGRU(RecurrentAgent):
    """A GRU agent that gets a bonus for looking at new stimuli, and learns to predict its next observation.

    Its memory state is a pair: the GRU's state, and the most recent distinct stimuli `[B, MAX_SEEN_STIMULI, F]`.
    The stimuli are used only to compute the bonus, and the policy cannot read them.
    """

    schema: ClassVar = CuriousSettings
    memory_class: ClassVar = GRU

    @override
    def setup(self) -> None:
        super().setup()
        self.mixer = Dense(self.settings.width)
        self.predictor = Dense(self.spec.observation_size)

    @override
    def initial_memory(self, batch: int) -> MemoryState:
        return super().initial_memory(batch), jnp.zeros((batch, MAX_SEEN_STIMULI, self.spec.fovea_size))

    @override
    def act(self, memory: MemoryState, percept: Percept, keys: Array) -> tuple[MemoryState, Decision]:
        gru_state, seen_stimuli = memory
        gru_state, decision = super().act(gru_state, percept, keys)

        seen_stimuli = clear_by_mask(seen_stimuli, percept.first)
        fovea = percept.observation[:, None, self.spec.fovea]
        is_visible = compute_salience(fovea[:, 0]) > 0
        is_seen = (seen_stimuli == fovea).all(-1).any(-1)
        is_new = is_visible & ~is_seen
        annealing_factor = jnp.maximum(1 - self.step / self.settings.anneal_steps, 0)
        bonus = is_new * self.settings.bonus * annealing_factor

        shifted_stimuli = jnp.concatenate([fovea, seen_stimuli[:, :-1]], 1)
        seen_stimuli = select_by_mask(is_new, shifted_stimuli, seen_stimuli)
        return (gru_state, seen_stimuli), decision.replace(appraisal=Appraisal(decision.appraisal.value, bonus))

    @override
    def unroll(self, memory: MemoryState, segment: Segment, keys: Array) -> Unrolled:
        gru_state, _ = memory
        percept = segment.percept
        _, hidden = self.memory.scan(gru_state, self.encode_percept(percept), percept.first)

        features = jnp.maximum(self.mixer(jnp.concatenate([hidden, segment.action], -1)), 0)
        error = optax.squared_error(self.predictor(features), following(percept.observation)).mean(-1)
        policy, value = self.controller(hidden)
        return Unrolled(policy, value, {"prediction": self.settings.prediction_weight * segment.continues * error})


register("curious_gru", CuriousGRU)
