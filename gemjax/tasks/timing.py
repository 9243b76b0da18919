"""The interval timing task: report whether the time between two pulses was short or long."""

from typing import override

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from gemjax.runtime.types import PRNGKey
from gemjax.settings.tasks import IntervalTimingSettings
from gemjax.tasks.base import BaseEnvironment, Params, StepResult

EVENT_OBSERVATIONS = np.array([[1, 0], [1, 0], [0, 1]], np.float32)
"""The observation at the first pulse, at the second pulse and at the prompt."""


@struct.dataclass
class TimingState(environment.EnvState):
    """The state of an `IntervalTiming` episode.

    Attributes:
        event_times: `[3]`. The steps of the first pulse, the second pulse and the prompt.
        is_long: The correct action, as an integer: 1 if the interval is long, and 0 if it is short.
    """

    event_times: Array
    is_long: Array


class IntervalTiming(BaseEnvironment):
    """Two pulses and a prompt, at which the agent classifies the interval between the pulses.

    The observation is `[pulse, prompt]`. The action at the prompt is the answer: 0 for short and 1 for long. The delays
    before the first pulse and after the second are random, so only the interval determines the answer.
    """

    settings: IntervalTimingSettings

    name = "IntervalTiming-gemjax"
    phase_names = ("lead", "interval", "wait", "prompt")
    action_names = ("short", "long")
    chance = 0.5
    episode_labels = ("interval",)

    @override
    def observation_space(self, params: Params = None) -> spaces.Box:
        return spaces.Box(0, 1, (2,))

    @override
    def reset_env(self, key: PRNGKey, params: Params) -> tuple[Array, TimingState]:
        settings = self.settings
        onset_noise, interval_noise, prompt_noise = jax.random.uniform(key, (3,))
        interval_index = jnp.int32(interval_noise * len(settings.INTERVALS))

        onset_units = onset_noise * settings.MAX_ONSET_UNITS
        interval_units = jnp.asarray(settings.INTERVALS)[interval_index]
        prompt_delay_units = 1 + prompt_noise * (settings.MAX_PROMPT_DELAY_UNITS - 1)
        durations = jnp.round(jnp.stack([onset_units, interval_units, prompt_delay_units]) * params.scale)
        state = TimingState(
            time=jnp.int32(0),
            event_times=jnp.cumsum(jnp.int32(durations)),
            is_long=jnp.int32(interval_index >= len(settings.INTERVALS) // 2),
        )
        return self.observe(key, state, None, params), state

    @override
    def step_env(
        self, key: PRNGKey, state: TimingState, action: Array, params: Params
    ) -> StepResult[Array, TimingState]:
        is_prompt = state.time == state.event_times[2]
        is_correct = is_prompt & (action == state.is_long)
        info = {
            "trial_end": is_prompt,
            "correct": is_correct,
            "phase": (state.time >= state.event_times).sum(),
            "interval": state.event_times[1] - state.event_times[0],
        }
        next_state = state.replace(time=state.time + 1)
        return self.observe(key, next_state, action, params), next_state, jnp.float32(is_correct), is_prompt, info

    @override
    def observe(self, key: PRNGKey, state: TimingState, action: Array | None, params: Params) -> Array:
        return jnp.float32(state.time == state.event_times) @ EVENT_OBSERVATIONS
