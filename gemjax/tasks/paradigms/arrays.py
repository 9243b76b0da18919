"""Paradigms that show all their items at once, as an array of colours on a ring."""

from typing import override

import jax.numpy as jnp
import numpy as np
from gymnax.environments import spaces
from jax import Array

from gemjax.runtime.types import SettingValue
from gemjax.settings.paradigms import RING_POSITION_COUNT, DelayedEstimationSettings
from gemjax.tasks.base import Labels, Params
from gemjax.tasks.paradigms.components import NO_CUE, Draws, Screen, Trial, screen, wrap_angle
from gemjax.tasks.paradigms.env import Paradigm, ResponseScore


def sample_colour_array(draw: Draws, params: Params) -> tuple[Screen, Screen, Labels]:
    """Sample a set size, a delay, and random colours at random places on the ring.

    Args:
        draw: The source of the trial's random numbers.
        params: The task's traced settings, which include those of `SetSettings`.

    Returns:
        The sample screen, the delay screen, and the labels `set_size`, `delay`, `colours` and `places`. The last two
        have shape `[RING_POSITION_COUNT]`. Their first `set_size` items are shown, and item 0 is the one to probe.
    """
    set_size = draw.between(params.set_size_min, params.set_size_max)
    delay = draw.between(params.delay_min, params.delay_max)
    colours = draw.colours(RING_POSITION_COUNT)
    places = draw.shuffled(RING_POSITION_COUNT)
    visibility_mask = np.arange(RING_POSITION_COUNT) < set_size
    sample_screen = screen("sample", params.sample_steps, colours, places, shown=visibility_mask)
    labels = {"set_size": set_size, "delay": delay, "colours": colours, "places": places}
    return sample_screen, screen("delay", delay), labels


class ChangeDetection(Paradigm):
    """Change detection: after the delay one item reappears, with a changed colour in half of the trials."""

    name = "ChangeDetection-gemjax"
    keys = ("same", "changed")

    @override
    def trial(self, draw: Draws, params: Params, earlier: Labels | None) -> Trial:
        sample_screen, delay_screen, labels = sample_colour_array(draw, params)
        colour = labels["colours"][0]
        place = labels["places"][0]

        is_changed = draw.chance(0.5)
        change_degrees = params.change_min + draw.uniform() * (params.change_max - params.change_min)
        change = is_changed * jnp.deg2rad(change_degrees)
        change_sign = 2 * draw.between(0, 1) - 1
        probe_screen = screen("probe", params.response_steps, colour + change_sign * change, place, cue=place)

        has_distractor = draw.chance(params.distracted)
        distractor_offset = draw.colours()
        # The distractor lasts for 1 step if `has_distractor`, and otherwise for 0.
        distractor_screen = screen("delay", steps=has_distractor, colours=colour + distractor_offset)

        labels |= {"change": change, "distracted": has_distractor, "distractor_offset": distractor_offset}
        screens = [sample_screen, distractor_screen, delay_screen, probe_screen]
        return Trial(screens, answer=jnp.int32(is_changed), labels=labels)


class RetroCue(ChangeDetection):
    """Change detection in which a cue may follow the delay. It lasts one step, and always marks the probed place."""

    name = "RetroCue-gemjax"

    @override
    def trial(self, draw: Draws, params: Params, earlier: Labels | None) -> Trial:
        trial = super().trial(draw, params, earlier)
        is_cued = draw.chance(params.cued)
        *leading_screens, probe_screen = trial.screens
        cue_screen = screen("cue", 1, cue=jnp.where(is_cued, trial.labels["places"][0], NO_CUE))
        blank_screen = screen("cue", params.cue_steps - 1)
        screens = [*leading_screens, cue_screen, blank_screen, probe_screen]
        return Trial(screens, answer=trial.answer, labels=trial.labels | {"cued": is_cued})


class DelayedEstimation(Paradigm):
    """Delayed estimation: after the delay a cue marks one place, and the agent reports the colour that was there.

    An action has two parts: `point` `[2]`, whose angle is the colour, and `report`, which is 1 to answer and 0 to wait.
    The answer's credit falls linearly from 1 for no error to 0 for the opposite colour.

    Attributes:
        has_circular_response: Marks the response as an angle, for `gemjax fit`.
    """

    settings: DelayedEstimationSettings

    name = "DelayedEstimation-gemjax"
    has_circular_response = True

    @override
    def __init__(self, **options: SettingValue) -> None:
        super().__init__(**options)
        self.action_names = ("x", "y", "wait", "report")

    @override
    def action_space(self, params: Params = None) -> spaces.Dict:
        return spaces.Dict({"point": spaces.Box(-np.inf, np.inf, (2,)), "report": spaces.Discrete(2)})

    @override
    @property
    def chance(self) -> float:
        return self.settings.tolerance / 180

    @override
    def score_response(self, action: dict[str, Array], answer: Array, params: Params) -> ResponseScore:
        reported_colour = jnp.arctan2(action["point"][1], action["point"][0])
        error = wrap_angle(reported_colour - answer)
        return ResponseScore(
            is_response=action["report"] > 0,
            is_correct=jnp.abs(error) <= jnp.deg2rad(params.tolerance),
            credit=1 - jnp.abs(error) / np.pi,
            labels={"error": error},
        )

    @override
    def trial(self, draw: Draws, params: Params, earlier: Labels | None) -> Trial:
        sample_screen, delay_screen, labels = sample_colour_array(draw, params)
        probe_screen = screen("probe", params.response_steps, cue=labels["places"][0])
        return Trial([sample_screen, delay_screen, probe_screen], answer=labels["colours"][0], labels=labels)
