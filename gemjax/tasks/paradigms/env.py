"""The base class of paradigms, which shows a trial's screens in order, scores the answer and charges the costs."""

from collections.abc import Mapping
from typing import Any, NamedTuple, override

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from gemjax.runtime.types import PRNGKey, SettingValue
from gemjax.settings.paradigms import RING_POSITION_COUNT
from gemjax.tasks.base import BaseEnvironment, Labels, Observation, Params, StepResult, create_dict_space, select_state
from gemjax.tasks.paradigms.components import Draws, Screen, Trial, screen

type ParadigmAction = Any
"""An element of a paradigm's action space: an integer scalar, unless the paradigm overrides `action_space`."""

MAX_DRAWS = 2**20
"""The maximum count of random numbers that one trial can draw."""


class ResponseScore(NamedTuple):
    """The evaluation of one action as an answer.

    Attributes:
        is_response: Whether the action is an answer, as opposed to waiting.
        is_correct: Whether the answer counts as correct.
        credit: From 0, which earns `task.reward_error`, to 1, which earns `task.reward_correct`.
        labels: Labels that describe the response.
    """

    is_response: Array
    is_correct: Array
    credit: Array
    labels: Mapping[str, Array]


@struct.dataclass
class ParadigmState(environment.EnvState):
    """The state of a paradigm's episode. In shapes, `S` is the number of screens in a trial, with the fixation point.

    Attributes:
        screen_end_times: `[S]`. For each screen, the first step on which it is no longer shown.
        colours: `[S, 2 * (RING_POSITION_COUNT + 1)]`. Each screen's flattened `Screen.colours`.
        cues: `[S, RING_POSITION_COUNT]`. Each screen's `Screen.cue`.
        answer: The current trial's `Trial.answer`.
        labels: The current trial's `Trial.labels`.
        trial_index: The current trial's index in the episode, from 0.
        is_answered: Whether the agent has answered the current trial.
    """

    screen_end_times: Array
    colours: Array
    cues: Array
    answer: Array
    labels: Labels
    trial_index: Array
    is_answered: Array


class Paradigm(BaseEnvironment):
    """A task whose trials are sequences of screens. A subclass defines `name`, `keys` and `trial`.

    The observation has the senses `fovea` (the colours), `cue`, `fixation` and `prompt`. Action 0 waits, and action
    `n + 1` presses key `n`.

    Attributes:
        keys: The names of the response keys.
        has_fixed_pace: Whether the probe is shown for its full duration, even after the agent has answered.
    """

    keys: tuple[str, ...] = ()
    has_fixed_pace = False

    def __init__(self, **options: SettingValue) -> None:
        """Validate the settings, and trace `trial` once to find its phases and its count of random numbers.

        Args:
            **options: The task's settings, by name. Those that are omitted take their defaults.
        """
        super().__init__(**options)
        self.action_names = ("wait", *self.keys)
        screen_phases, self.draw_count = self._trace_trial()
        self.phase_names = tuple(dict.fromkeys(screen_phases))
        self.screen_phase_indices = np.array([self.phase_names.index(phase) for phase in screen_phases])

    def trial(self, draw: Draws, params: Params, earlier: Labels | None) -> Trial:
        """Sample one trial. Every subclass must implement this method.

        The method is traced by jax. Every trial must have the same phases and labels, and draw the same count of random
        numbers.

        Args:
            draw: The source of the trial's random numbers.
            params: The task's traced settings, as attributes. The static settings are in `self.settings`.
            earlier: The labels of the episode's previous trial, or None on its first trial.

        Returns:
            The screens that follow the fixation point, the correct answer and the labels.
        """
        raise NotImplementedError

    @property
    def chance(self) -> float:
        """The accuracy of random guessing."""
        return 1 / len(self.keys)

    def score_response(self, action: ParadigmAction, answer: Array, params: Params) -> ResponseScore:
        """Compare an action with the correct answer, whether or not an answer is due.

        Args:
            action: The agent's action.
            answer: The trial's `Trial.answer`.
            params: The task's traced settings.

        Returns:
            The score. The correct key has a credit of 1, and any other action has 0.
        """
        key_index = action - 1
        is_correct = key_index == answer
        return ResponseScore(
            is_response=action > 0, is_correct=is_correct, credit=is_correct, labels={"response": key_index}
        )

    @override
    def observation_space(self, params: Params = None) -> spaces.Dict:
        sizes = {"fovea": 2 * (RING_POSITION_COUNT + 1), "cue": RING_POSITION_COUNT, "fixation": 1, "prompt": 1}
        return create_dict_space(sizes, low=-1, high=1)

    @override
    def reset_env(self, key: PRNGKey, params: Params) -> tuple[Observation, ParadigmState]:
        state = self._start_trial(key, params, time=jnp.int32(0), trial_index=jnp.int32(0), previous_labels=None)
        return self.observe(key, state, None, params), state

    @override
    def step_env(
        self, key: PRNGKey, state: ParadigmState, action: ParadigmAction, params: Params
    ) -> StepResult[Observation, ParadigmState]:
        next_time = state.time + 1
        probe_step_count = next_time - state.screen_end_times[-2]  # 1 on the probe's first step.
        is_timeout = next_time >= state.screen_end_times[-1]
        is_answer_due = (probe_step_count > 0) & ~state.is_answered

        is_response, is_correct, credit, response_labels = self.score_response(action, state.answer, params)
        is_answer = is_answer_due & is_response
        is_early = (probe_step_count <= 0) & is_response
        is_scored = is_answer_due & (is_response | is_timeout)
        reward = is_scored * params.reward_error + is_answer * credit * (params.reward_correct - params.reward_error)
        reward -= params.early_cost * is_early + params.time_cost * (is_answer_due & ~is_response)
        info = {
            "trial_end": is_scored,
            "correct": is_answer & is_correct,
            "answered": is_answer,
            "early": is_early,
            "phase": jnp.asarray(self.screen_phase_indices)[self._get_screen_index(state)],
            "trial": state.trial_index,
            "response_time": probe_step_count * is_answer,
            "answer": state.answer,
            **response_labels,
            **state.labels,
        }

        next_state = state.replace(time=next_time, is_answered=state.is_answered | is_answer)
        is_trial_over = is_timeout if self.has_fixed_pace else is_scored
        is_last_trial = state.trial_index + 1 >= self.settings.trials
        if self.settings.trials > 1:
            new_trial_state = self._start_trial(key, params, next_time, state.trial_index + 1, state.labels)
            next_state = select_state(is_trial_over & ~is_last_trial, new_trial_state, next_state)
        return self.observe(key, next_state, action, params), next_state, reward, is_trial_over & is_last_trial, info

    @override
    def observe(self, key: PRNGKey, state: ParadigmState, action: ParadigmAction, params: Params) -> Observation:
        screen_index = self._get_screen_index(state)
        is_answer_due = (state.time >= state.screen_end_times[-2]) & ~state.is_answered
        return {
            "fovea": state.colours[screen_index],
            "cue": state.cues[screen_index],
            "fixation": jnp.float32([screen_index == 0]),
            "prompt": jnp.float32([is_answer_due]),
        }

    def _trace_trial(self) -> tuple[list[str], int]:
        """Return the phase of each screen and the count of random numbers in a trial, without computing any array."""
        screen_phases: list[str] = []
        draw_count = 0

        def record_structure(uniform_samples: Array) -> None:
            nonlocal draw_count
            draw = Draws(uniform_samples)
            screens, _ = self._sample_screens(draw, self.default_params, None)
            screen_phases.extend(trial_screen.phase for trial_screen in screens)
            draw_count = draw.used_count

        jax.eval_shape(record_structure, jax.ShapeDtypeStruct((MAX_DRAWS,), np.float32))
        return screen_phases, draw_count

    def _sample_screens(
        self, draw: Draws, params: Params, previous_labels: Labels | None
    ) -> tuple[list[Screen], Trial]:
        """Return all screens of a new trial, starting with the fixation point, and the trial itself."""
        trial = self.trial(draw, params, previous_labels)
        return [screen("fixation", params.fixation_steps), *trial.screens], trial

    def _start_trial(
        self, key: PRNGKey, params: Params, time: Array, trial_index: Array, previous_labels: Labels | None
    ) -> ParadigmState:
        """Return the state at the start of a new trial that begins on step `time`."""
        draw = Draws(jax.random.uniform(key, (self.draw_count,)))
        screens, trial = self._sample_screens(draw, params, previous_labels)
        durations = jnp.stack([jnp.int32(trial_screen.steps) for trial_screen in screens])
        return ParadigmState(
            time=time,
            screen_end_times=time + jnp.cumsum(durations),
            colours=jnp.stack([trial_screen.colours.ravel() for trial_screen in screens]),
            cues=jnp.stack([trial_screen.cue for trial_screen in screens]),
            answer=jnp.asarray(trial.answer),
            labels=jax.tree.map(jnp.asarray, trial.labels),
            trial_index=trial_index,
            is_answered=jnp.bool(False),
        )

    def _get_screen_index(self, state: ParadigmState) -> Array:
        return (state.time >= state.screen_end_times[:-1]).sum()
