"""A scripted player for the built-in paradigms. It has perfect memory, and uses only observations and settings."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from jax import Array

from gemjax.settings.paradigms import (
    BisectionSettings,
    ChangeDetectionSettings,
    NBackSettings,
    SerialRecognitionSettings,
)
from gemjax.tasks.paradigms.arrays import ChangeDetection, DelayedEstimation
from gemjax.tasks.paradigms.bisection import Bisection
from gemjax.tasks.paradigms.components import CENTRE_PLACE
from gemjax.tasks.paradigms.env import Paradigm
from gemjax.tasks.paradigms.lists import NBack, SerialRecognition

MATCH_TOLERANCE = 1e-3
"""Two colours match if their cosines and their sines differ by less than this."""


class ObservationHistory:
    """The observations of an episode so far, as arrays.

    Attributes:
        colours: `[T, RING_POSITION_COUNT + 1, 2]`. The colour vector at each place on each step.
        cue_index: The place that the latest observation cues, or 0 if it has no cue.
        prompt_mask: `[T]`. Whether an answer was due on each step.
        trial_start_time: The first step after the latest fixation point.
    """

    def __init__(self, observations: Sequence[Mapping[str, Array | np.ndarray]]) -> None:
        """Stack the observations along a time axis.

        Args:
            observations: Every observation since the episode's reset, in order.
        """
        senses = {}
        for name in observations[0]:
            senses[name] = np.array([observation[name] for observation in observations])
        self.colours = senses["fovea"].reshape(len(observations), -1, 2)
        self.cue_index = int(senses["cue"][-1].argmax())
        self.prompt_mask = senses["prompt"][:, 0] > 0
        self.trial_start_time = 1 + np.flatnonzero(senses["fixation"])[-1]

    @property
    def cued_colour(self) -> np.ndarray:
        """The colour vector `[2]` that the current trial's first screen showed at the cued place."""
        return self.colours[self.trial_start_time, self.cue_index]


def ideal_action(
    env: Paradigm, observations: Sequence[Mapping[str, Array | np.ndarray]]
) -> int | dict[str, np.ndarray | int]:
    """Select the correct answer if one is due, and otherwise wait.

    The function uses NumPy, so it cannot be traced by jax.

    Args:
        env: One of the six built-in paradigms.
        observations: Every observation since the episode's reset, in order.

    Returns:
        An action index. For delayed estimation, a dict with `point` `[2]` and `report`.
    """
    history = ObservationHistory(observations)
    is_answer_due = history.prompt_mask[-1]
    if isinstance(env, DelayedEstimation):
        point = history.cued_colour if is_answer_due else np.zeros(2, np.float32)
        return {"point": point, "report": int(is_answer_due)}
    answer_function = next(function for paradigm, function in ANSWER_FUNCTIONS.items() if isinstance(env, paradigm))
    if not is_answer_due:
        return 0
    return 1 + int(answer_function(history, env.settings))


def _compute_colour_distance(first_colour: np.ndarray, second_colour: np.ndarray) -> float:
    """Return the largest absolute difference between the elements of two colour vectors."""
    return np.abs(first_colour - second_colour).max()


def _is_colour_changed(history: ObservationHistory, settings: ChangeDetectionSettings) -> bool:
    probe_colour = history.colours[-1, history.cue_index]
    return _compute_colour_distance(probe_colour, history.cued_colour) > MATCH_TOLERANCE


def _is_probe_in_list(history: ObservationHistory, settings: SerialRecognitionSettings) -> bool:
    *list_colours, probe_colour = history.colours[history.trial_start_time :, CENTRE_PLACE]
    return any(_compute_colour_distance(colour, probe_colour) < MATCH_TOLERANCE for colour in list_colours)


def _is_n_back_match(history: ObservationHistory, settings: NBackSettings) -> bool:
    prompt_onset_mask = np.diff(history.prompt_mask, prepend=False) & history.prompt_mask
    item_colours = history.colours[prompt_onset_mask, CENTRE_PLACE]
    if len(item_colours) <= settings.back:
        return False
    return _compute_colour_distance(item_colours[-1], item_colours[-1 - settings.back]) < MATCH_TOLERANCE


def _is_interval_long(history: ObservationHistory, settings: BisectionSettings) -> bool:
    interval = len(history.prompt_mask) - history.trial_start_time
    boundary = settings.short * 2**history.cue_index * settings.ratio**0.5
    return interval > boundary


ANSWER_FUNCTIONS: dict[type[Paradigm], Callable[..., bool]] = {
    ChangeDetection: _is_colour_changed,
    SerialRecognition: _is_probe_in_list,
    NBack: _is_n_back_match,
    Bisection: _is_interval_long,
}
"""For each paradigm with keys, a function of the history and the settings that is true if key 1 is correct."""
