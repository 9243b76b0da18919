"""Pavlovian conditioning protocols, in which cues and outcomes do not depend on the agent's actions."""

from typing import NamedTuple, override

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from gemjax.runtime.types import PRNGKey, SettingValue
from gemjax.settings.outcome_value import worth
from gemjax.settings.tasks import ConditioningSettings
from gemjax.tasks.base import BaseEnvironment, Observation, Params, StepResult, create_dict_space

TICKS_PER_TRIAL = ConditioningSettings.TICKS_PER_TRIAL
CUE_TICK = 1
OUTCOME_TICK = 4
CUE_NAMES = "ABC"


class ProtocolPhase(NamedTuple):
    """The cues and outcomes of every trial in one phase of a protocol.

    Attributes:
        cues: The cues that are shown together, as letters of `CUE_NAMES`.
        reward_probability: The probability that a trial has a reward.
        aversive_probability: The probability that a trial has an aversive outcome.
    """

    cues: str
    reward_probability: float = 0
    aversive_probability: float = 0


PROTOCOLS: dict[str, list[ProtocolPhase]] = {
    "acquisition": [ProtocolPhase("A", 1), ProtocolPhase("A", 1), ProtocolPhase("A")],
    "extinction": [ProtocolPhase("A", 1), ProtocolPhase("A"), ProtocolPhase("A")],
    "partial": [ProtocolPhase("A", 0.5), ProtocolPhase("A", 0.5), ProtocolPhase("A")],
    "aversive": [
        ProtocolPhase("A", aversive_probability=1),
        ProtocolPhase("A", aversive_probability=1),
        ProtocolPhase("A"),
    ],
    "blocking": [ProtocolPhase("A", 1), ProtocolPhase("AB", 1), ProtocolPhase("B")],
    "compound": [ProtocolPhase("C", 1), ProtocolPhase("AB", 1), ProtocolPhase("B")],
}
"""For each value of `task.protocol`: its two training phases, and then its probe trial."""


@struct.dataclass
class ConditioningState(environment.EnvState):
    """The state of a `Conditioning` episode.

    Attributes:
        outcomes: `[2]`. The reward and the aversive outcome of the current tick, each 0 or 1.
    """

    outcomes: Array


class Conditioning(BaseEnvironment):
    """One whole protocol in each episode: two phases of `trials` trials each, and then one probe trial.

    A tick is a step within a trial, counted from 0. The cues are shown on ticks 1 to 4, and the outcomes on tick 4.

    Attributes:
        phase_schedule: `[3, cues + 2]`. For each phase, a flag for each cue, and then the probabilities of the reward
            and of the aversive outcome.
    """

    settings: ConditioningSettings

    name = "Conditioning-gemjax"
    action_names = ("wait",)

    @override
    def __init__(self, **options: SettingValue) -> None:
        super().__init__(**options)
        rows = []
        for phase in PROTOCOLS[self.settings.protocol]:
            cue_flags = [cue in phase.cues for cue in CUE_NAMES]
            rows.append([*cue_flags, phase.reward_probability, phase.aversive_probability])
        self.phase_schedule = np.array(rows, np.float32)

    @override
    def observation_space(self, params: Params = None) -> spaces.Dict:
        return create_dict_space({"fovea": len(CUE_NAMES), "drives": 1, "outcomes": 2, "effort": 1}, low=0, high=1)

    @override
    def reset_env(self, key: PRNGKey, params: Params) -> tuple[Observation, ConditioningState]:
        state = ConditioningState(time=jnp.int32(0), outcomes=jnp.zeros(2))
        return self.observe(key, state, None, params), state

    @override
    def step_env(
        self, key: PRNGKey, state: ConditioningState, action: Array, params: Params
    ) -> StepResult[Observation, ConditioningState]:
        next_time = state.time + 1
        is_outcome_tick = next_time % TICKS_PER_TRIAL == OUTCOME_TICK
        outcome_probabilities = self._get_schedule_row(next_time, params)[len(CUE_NAMES) :]
        outcomes = jnp.float32(is_outcome_tick & (jax.random.uniform(key) < outcome_probabilities))
        next_state = ConditioningState(time=next_time, outcomes=outcomes)

        reward = worth(outcomes[:1], jnp.full(1, params.drive), effort=0) - outcomes[1]
        trial_count = 2 * params.trials + 1
        is_done = next_time >= trial_count * TICKS_PER_TRIAL
        labels = {
            "trial": state.time // TICKS_PER_TRIAL,
            "tick": state.time % TICKS_PER_TRIAL,
            "rewarded": state.outcomes[0] > 0,
        }
        return self.observe(key, next_state, action, params), next_state, reward, is_done, labels

    @override
    def observe(self, key: PRNGKey, state: ConditioningState, action: Array | None, params: Params) -> Observation:
        tick = state.time % TICKS_PER_TRIAL
        cues = self._get_schedule_row(state.time, params)[: len(CUE_NAMES)]
        return {
            "fovea": cues * (tick >= CUE_TICK) * (tick <= OUTCOME_TICK),
            "drives": jnp.full(1, params.drive),
            "outcomes": state.outcomes,
            "effort": jnp.zeros(1),
        }

    def _get_schedule_row(self, time: Array, params: Params) -> Array:
        """Return the row of `phase_schedule` that applies on step `time`."""
        phase_index = time // TICKS_PER_TRIAL // params.trials
        return jnp.asarray(self.phase_schedule).at[phase_index].get(mode="clip")
