"""The match-to-sample environment: the phases of a trial, the movement of the gaze, and the observations.

A position is a row and a column, measured from the centre of the screen.
"""

import itertools
from enum import IntEnum
from typing import override

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from gemjax.runtime.types import PRNGKey, SettingValue
from gemjax.settings.tasks import DMSSettings
from gemjax.tasks.base import BaseEnvironment, Labels, Observation, Params, StepResult, select_state
from gemjax.tasks.dms.displays import FeatureDisplay, PixelDisplay
from gemjax.tasks.dms.trial_sampling import sample_trial

RESPONSE_KEY_NAMES = ("left key", "right key", "lower left key", "lower right key")
WHITE = np.array([1, 1, 1], np.float32)
GREEN = np.array([0, 1, 0], np.float32)
RED = np.array([1, 0, 0], np.float32)

# Arguments of `jax.random.fold_in`, which derive keys that are independent of the one that samples the trial.
RULE_RANDOM_STREAM = 1
SENSORY_NOISE_RANDOM_STREAM = 2


class DMSAction(IntEnum):
    """The actions of the standard task, which has `task.saccades=step` and two targets."""

    WAIT = 0
    UP = 1
    DOWN = 2
    LEFT = 3
    RIGHT = 4
    LEFT_KEY = 5
    RIGHT_KEY = 6


class DMSPhase(IntEnum):
    """The phases of a trial, in order. `FEEDBACK` occurs only if `task.feedback_steps` is positive."""

    SAMPLE = 0
    DELAY = 1
    TARGETS = 2
    FEEDBACK = 3


class TrialSeriesState(struct.PyTreeNode):
    """The additional state of an episode that has several trials, feedback or a hidden rule.

    Attributes:
        rule: The index of the attribute that determines the correct answer.
        trial: The index of the current trial, from 0. Tutor trials are counted.
        trial_start_time: The step on which the current trial started.
        remaining_feedback_steps: The steps left in the feedback phase, or 0 outside it.
        lamps: `[targets, 3]`. The RGB colour of each key's lamp, or zeros outside the feedback phase.
        conflict: The current trial's `DMSTrial.is_conflict`.
        familiar: The current trial's `DMSTrial.is_familiar`.
    """

    rule: Array
    trial: Array
    trial_start_time: Array
    remaining_feedback_steps: Array
    lamps: Array
    conflict: Array
    familiar: Array


@struct.dataclass
class DMSState(environment.EnvState):
    """The state of a `DMS` episode.

    Attributes:
        gaze: `[2]`. The position that the agent is looking at.
        stimuli: `[items * parts, stimulus_size]`. The parts of the samples, then of the targets and the distractors.
        side: The index of the correct target.
        delay: The number of steps in the delay.
        cued_sample_index: The sample that the targets are compared with, or None if there is only one sample.
        distractor_onsets: `[distractors]`. The step of the delay on which each is shown, or None if there are none.
        series: The state of the series of trials, or None for one trial with a fixed rule and no feedback.
    """

    gaze: Array
    stimuli: Array
    side: Array
    delay: Array
    cued_sample_index: Array | None = None
    distractor_onsets: Array | None = None
    series: TrialSeriesState | None = None


class DMS(BaseEnvironment):
    """Delayed match-to-sample: see a sample, wait through a delay, and press the key of the target that matches it.

    The actions are waiting, then the saccades, then one key for each target. The sense `fovea` shows the stimulus at
    the gaze. The sense `periphery` is centred on the gaze, and is wide enough to show the whole screen from anywhere.

    Attributes:
        display: The renderer of the stimuli.
        max_gaze_offset: The distance from the centre of the screen to its edge, in positions.
        item_positions: `[(samples + targets) * parts, 2]`. The position of each part of the samples and the targets.
        is_sample: For each row of `item_positions`, whether it belongs to a sample.
        first_key_action: The action that presses the key of target 0.
        trial_count: The number of trials in an episode, including tutor trials.
    """

    settings: DMSSettings

    name = "DMS-gemjax"

    @override
    def __init__(self, **options: SettingValue) -> None:
        super().__init__(**options)
        settings = self.settings
        self.display = PixelDisplay(settings) if settings.pixels else FeatureDisplay(settings)
        self.max_gaze_offset = settings.screen // 2
        self.item_positions = np.array(settings.compute_stimulus_positions())
        self.is_sample = np.arange(len(self.item_positions)) < settings.samples * settings.parts

        saccade_names = self._list_saccade_names()
        self.action_names = ("wait", *saccade_names, *RESPONSE_KEY_NAMES[: settings.targets])
        self.first_key_action = 1 + len(saccade_names)
        self.phase_names = tuple(
            phase.name.lower() for phase in DMSPhase if settings.feedback_steps or phase != DMSPhase.FEEDBACK
        )
        self.chance = 1 / settings.targets
        self.trial_count = settings.tutor_trials + settings.trials
        self.episode_labels = ("side", "delay", "sample", "targets", "stimuli") if self.trial_count == 1 else ()

        has_fixed_values = any(attribute.value_count for attribute in self.display.attributes.values())
        self.scored_apart: tuple[str, ...] = ()
        if settings.rule == "hidden":
            self.scored_apart = ("conflict",)
        elif self.trial_count > 1 and has_fixed_values:
            self.scored_apart = ("familiar",)

    @property
    def periphery_offsets(self) -> np.ndarray:
        """The offset from the gaze of each row, and of each column, of the positions in the periphery."""
        return np.arange(-2 * self.max_gaze_offset, 2 * self.max_gaze_offset + 1)

    @override
    def observation_space(self, params: Params = None) -> spaces.Dict:
        settings = self.settings
        periphery_size = len(self.periphery_offsets)
        fovea_shape: tuple[int, ...] = (self.display.stimulus_size,)
        if settings.pixels:
            periphery_size *= settings.periphery_resolution
            fovea_shape = (settings.resolution, settings.resolution, 3)
        senses = {
            "fovea": spaces.Box(-np.inf, np.inf, fovea_shape),
            "periphery": spaces.Box(0, 1, (periphery_size, periphery_size)),
        }
        if settings.feedback_steps:
            senses["lamps"] = spaces.Box(0, 1, (settings.targets, 3))
        return spaces.Dict(senses)

    def get_phase(self, state: DMSState, params: Params) -> Array:
        """Return the current `DMSPhase`, as an integer scalar.

        Args:
            state: The environment's state.
            params: The task's traced settings.
        """
        steps_since_sample = self._count_steps_since_sample(state, params)
        phase = jnp.int32(steps_since_sample >= 0) + jnp.int32(steps_since_sample >= state.delay)
        if state.series is None:
            return phase
        return jnp.where(state.series.remaining_feedback_steps > 0, DMSPhase.FEEDBACK, phase)

    def recentre_gaze(self, state: DMSState) -> DMSState:
        """Return `state` with the gaze at the centre of the screen.

        Args:
            state: The state of one environment, or of a batch.
        """
        return state.replace(gaze=jnp.zeros_like(state.gaze))

    def move_gaze(self, gaze: Array, action: Array) -> Array:
        """Apply an action to the gaze.

        Args:
            gaze: `[2]`. The current gaze position.
            action: The action index. Only a saccade moves the gaze.

        Returns:
            The new gaze position `[2]`, which is always on the screen.
        """
        if self.settings.saccades == "jump":
            destination = jnp.stack(jnp.divmod(action - 1, self.settings.screen)) - self.max_gaze_offset
            is_saccade = (action > 0) & (action < self.first_key_action)
            return jnp.where(is_saccade, destination, gaze)
        increment = jnp.stack([action == DMSAction.DOWN, action == DMSAction.RIGHT])
        decrement = jnp.stack([action == DMSAction.UP, action == DMSAction.LEFT])
        return jnp.clip(gaze + increment - decrement, -self.max_gaze_offset, self.max_gaze_offset)

    @override
    def reset_env(self, key: PRNGKey, params: Params) -> tuple[Observation, DMSState]:
        state = self._start_trial(
            key,
            params,
            time=jnp.int32(0),
            trial_index=jnp.int32(0),
            rule_index=self._select_rule_index(key),
            previous_sample=None,
        )
        return self.observe(key, state, None, params), state

    @override
    def step_env(
        self, key: PRNGKey, state: DMSState, action: Array, params: Params
    ) -> StepResult[Observation, DMSState]:
        phase = self.get_phase(state, params)
        is_target_phase = phase == DMSPhase.TARGETS
        is_tutor_trial = jnp.bool(state.series is not None and state.series.trial < self.settings.tutor_trials)
        # 1 on the first step of the target phase, and 0 on the step before it.
        target_step_count = self._count_steps_since_sample(state, params) - state.delay + 1
        max_target_steps = jnp.where(is_tutor_trial, params.tutor_steps, params.target_steps)

        is_key_press = action >= self.first_key_action
        is_answer = is_target_phase & is_key_press & ~is_tutor_trial
        is_correct = is_answer & (action == self.first_key_action + state.side)
        is_early = (phase < DMSPhase.TARGETS) & is_key_press
        is_timeout = is_target_phase & (target_step_count >= max_target_steps)
        is_target_phase_over = is_answer | is_timeout
        is_scored = is_target_phase_over & ~is_tutor_trial
        gaze = self.move_gaze(state.gaze, action)

        is_answer_pending = is_target_phase & ~is_answer & ~is_tutor_trial
        is_fixation_broken = (phase == DMSPhase.DELAY) & gaze.any()
        reward = jnp.where(is_correct, params.reward_correct, is_scored * params.reward_error)
        reward -= params.early_cost * is_early + params.time_cost * is_answer_pending
        reward -= params.fixation_cost * is_fixation_broken
        info = {
            "trial_end": is_scored,
            "correct": is_correct,
            "phase": phase,
            "answered": is_answer,
            "early": is_early,
            "response_time": target_step_count * is_answer,
            **self._get_labels(state, params),
        }

        if self.settings.recentre:
            gaze = gaze * (target_step_count != 0)
        next_state = state.replace(time=state.time + 1, gaze=gaze)
        is_done = is_target_phase_over
        if state.series is not None:
            key_indices = np.arange(self.settings.targets)[:, None]
            # An answer lights the lamp of the pressed key. A timeout lights every lamp red.
            lit_mask = ~is_answer | (key_indices == action - self.first_key_action)
            feedback_lamps = jnp.where(is_correct, GREEN, RED) * lit_mask
            lamps = jnp.where(is_tutor_trial, WHITE * (key_indices == state.side), feedback_lamps)
            next_state, is_done = self._advance_series(key, next_state, params, is_target_phase_over, lamps)
        return self.observe(key, next_state, action, params), next_state, reward, is_done, info

    @override
    def observe(self, key: PRNGKey, state: DMSState, action: Array | None, params: Params) -> Observation:
        offsets = self.periphery_offsets
        visibility_mask = self._compute_visibility_mask(state, params)
        positioned_count = len(self.item_positions)
        distractor_indices = range(positioned_count, len(visibility_mask), self.settings.parts)

        has_stimulus_in_fovea = jnp.bool(False)
        fovea_stimulus = jnp.zeros(self.display.stimulus_size)
        periphery = jnp.zeros(())  # Broadcasts to [rows, patch rows, columns, patch columns].
        for index in (*range(positioned_count), *distractor_indices):
            # A distractor has no position on the screen: it appears wherever the gaze is.
            row, column = self.item_positions[index] - state.gaze if index < positioned_count else (0, 0)
            is_in_fovea = visibility_mask[index] & (row == 0) & (column == 0)
            has_stimulus_in_fovea |= is_in_fovea
            fovea_stimulus = jnp.where(is_in_fovea, state.stimuli[index], fovea_stimulus)
            position_mask = visibility_mask[index] & (offsets[:, None] == row) & (offsets == column)
            patch = self.display.render_periphery(state.stimuli[index])
            periphery = jnp.where(position_mask[:, None, :, None], patch[:, None], periphery)

        fovea = self.display.render_fovea(fovea_stimulus)
        if params.sensory_noise is not None:
            noise = jax.random.normal(jax.random.fold_in(key, SENSORY_NOISE_RANDOM_STREAM), fovea.shape)
            fovea += has_stimulus_in_fovea * params.sensory_noise * noise
        observation = {"fovea": fovea, "periphery": periphery.reshape(len(offsets) * periphery.shape[1], -1)}
        if state.series is not None and self.settings.feedback_steps:
            observation["lamps"] = state.series.lamps
        return observation

    def _list_saccade_names(self) -> list[str]:
        if self.settings.saccades != "jump":
            return ["up", "down", "left", "right"]
        coordinates = range(-self.max_gaze_offset, self.max_gaze_offset + 1)
        return [f"look at {row}, {column}" for row, column in itertools.product(coordinates, coordinates)]

    def _select_rule_index(self, key: PRNGKey) -> int | Array:
        """Return the index in `display.attributes` of the episode's rule, which is random if `task.rule` is hidden."""
        if self.settings.rule != "hidden":
            return list(self.display.attributes).index(self.settings.rule)
        # The bar is visible only when it is the rule, so it has no conflict trials and `task.conflict` excludes it.
        rule_count = 2 if self.settings.conflict else 3
        return jax.random.randint(jax.random.fold_in(key, RULE_RANDOM_STREAM), (), 0, rule_count)

    def _start_trial(
        self,
        key: PRNGKey,
        params: Params,
        time: Array,
        trial_index: Array,
        rule_index: int | Array,
        previous_sample: Array | None,
    ) -> DMSState:
        """Return the state at the start of a new trial that begins on step `time`."""
        settings = self.settings
        trial = sample_trial(key, settings, self.display, params, rule_index, previous_sample)
        series = None
        if self.trial_count > 1 or settings.feedback_steps or settings.rule == "hidden":
            series = TrialSeriesState(
                rule=jnp.int32(rule_index),
                trial=trial_index,
                trial_start_time=time,
                remaining_feedback_steps=jnp.int32(0),
                lamps=jnp.zeros((settings.targets, 3)),
                conflict=trial.is_conflict,
                familiar=trial.is_familiar,
            )
        return DMSState(
            time=time,
            gaze=jnp.zeros(2, jnp.int32),
            stimuli=trial.stimuli.reshape(-1, self.display.stimulus_size),
            side=trial.side,
            delay=trial.delay,
            cued_sample_index=trial.cued_sample_index,
            distractor_onsets=trial.distractor_onsets,
            series=series,
        )

    def _advance_series(
        self, key: PRNGKey, state: DMSState, params: Params, is_target_phase_over: Array, new_lamps: Array
    ) -> tuple[DMSState, Array]:
        """Start or continue the feedback phase, and start the next trial once it is over.

        Args:
            key: The random key for the next trial.
            state: The state, whose `time` has already been advanced.
            params: The task's traced settings.
            is_target_phase_over: Whether this step ended the target phase, by an answer or a timeout.
            new_lamps: `[targets, 3]`. The lamps to show if `is_target_phase_over`.

        Returns:
            The next state, and whether the episode has ended.
        """
        series = state.series
        assert series is not None
        decremented_steps = jnp.maximum(series.remaining_feedback_steps - 1, 0)
        remaining_steps = jnp.where(is_target_phase_over, self.settings.feedback_steps, decremented_steps)
        lamps = jnp.where(is_target_phase_over, new_lamps, series.lamps) * (remaining_steps > 0)
        state = state.replace(series=series.replace(remaining_feedback_steps=remaining_steps, lamps=lamps))

        is_trial_over = (is_target_phase_over | (series.remaining_feedback_steps > 0)) & (remaining_steps == 0)
        is_last_trial = series.trial + 1 >= self.trial_count
        new_trial_state = self._start_trial(
            key,
            params,
            time=state.time,
            trial_index=series.trial + 1,
            rule_index=series.rule,
            previous_sample=self._get_cued_sample(state),
        )
        next_state = select_state(is_trial_over & ~is_last_trial, new_trial_state, state)
        return next_state, is_trial_over & is_last_trial

    def _count_steps_since_sample(self, state: DMSState, params: Params) -> Array:
        """Return the steps since the sample phase ended: 0 on the first step after it, and negative during it."""
        trial_start_time = 0 if state.series is None else state.series.trial_start_time
        return state.time - params.sample_steps - trial_start_time

    def _get_cued_sample(self, state: DMSState) -> Array:
        """Return the sample `[parts, stimulus_size]` that the targets are compared with."""
        items = state.stimuli.reshape(-1, self.settings.parts, self.display.stimulus_size)
        return items[0 if state.cued_sample_index is None else state.cued_sample_index]

    def _get_labels(self, state: DMSState, params: Params) -> Labels:
        """Return the labels that describe the trial and the screen."""
        target_parts = state.stimuli[self.is_sample.sum() : len(self.item_positions)]
        labels = {
            "side": state.side,
            "delay": state.delay,
            "gaze": state.gaze,
            "targets": target_parts.reshape(self.settings.targets, -1),
            "sample": self._get_cued_sample(state).ravel(),
            "stimuli": state.stimuli,
            "shown": self._compute_visibility_mask(state, params),
        }
        if state.series is not None:
            for name in ("rule", "trial", "lamps", "conflict", "familiar"):
                labels[name] = getattr(state.series, name)
        return labels

    def _compute_visibility_mask(self, state: DMSState, params: Params) -> Array:
        """Return whether each row of `state.stimuli` is on the screen. Only the first part of a distractor is shown."""
        phase = self.get_phase(state, params)
        last_sample_phase = DMSPhase.TARGETS if self.settings.simultaneous else DMSPhase.SAMPLE
        visibility_mask = jnp.where(self.is_sample, phase <= last_sample_phase, phase == DMSPhase.TARGETS)
        if state.distractor_onsets is None:
            return visibility_mask
        steps_since_sample = self._count_steps_since_sample(state, params)
        distractor_mask = (phase == DMSPhase.DELAY) & (state.distractor_onsets == steps_since_sample)
        first_part_mask = np.arange(self.settings.parts) == 0
        return jnp.append(visibility_mask, distractor_mask[:, None] & first_part_mask)
