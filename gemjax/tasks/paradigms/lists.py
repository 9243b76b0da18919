"""Paradigms that show their items one at a time, at the centre."""

from typing import override

import jax.numpy as jnp
import numpy as np

from gemjax.settings.paradigms import RING_POSITION_COUNT, NBackSettings, SerialRecognitionSettings
from gemjax.tasks.base import Labels, Params
from gemjax.tasks.paradigms.components import Draws, Trial, screen
from gemjax.tasks.paradigms.env import Paradigm


class SerialRecognition(Paradigm):
    """Sternberg's task: report whether the probe's colour was in a list.

    The label `position` is the probe's position in the list, counted from 1, or 0 if the colour is new.
    """

    settings: SerialRecognitionSettings

    name = "SerialRecognition-gemjax"
    keys = ("new", "old")

    @override
    def trial(self, draw: Draws, params: Params, earlier: Labels | None) -> Trial:
        set_size = draw.between(params.set_size_min, params.set_size_max)
        delay = draw.between(params.delay_min, params.delay_max)
        colour_count = self.settings.colours
        colour_indices = draw.shuffled(colour_count)
        wheel_rotation = draw.colours()
        colours = 2 * np.pi * colour_indices / colour_count + wheel_rotation
        is_in_list = draw.chance(0.5)
        position = is_in_list * draw.between(1, set_size)

        # The number of screens is static, so the screens beyond `set_size` last for 0 steps.
        item_screens = [
            screen("sample", params.sample_steps * (index < set_size), colours[index])
            for index in range(RING_POSITION_COUNT)
        ]
        # Position 0 selects `colours[-1]`, which is never in the list because `colour_count` > RING_POSITION_COUNT.
        probe_screen = screen("probe", params.response_steps, colours[position - 1])
        screens = [*item_screens, screen("delay", delay), probe_screen]
        labels = {"set_size": set_size, "delay": delay, "position": position}
        return Trial(screens, answer=jnp.int32(position > 0), labels=labels)


class NBack(Paradigm):
    """The n-back task: report whether each colour equals the one `task.back` items earlier. Each item is one trial.

    The label `history` holds the latest colour indices, most recent first, and -1 before the episode's first item. The
    label `lure` marks an item that does not match, but has the colour of the item `back - 1` or `back + 1` earlier.
    """

    settings: NBackSettings

    name = "NBack-gemjax"
    keys = ("no match", "match")
    has_fixed_pace = True

    @override
    def trial(self, draw: Draws, params: Params, earlier: Labels | None) -> Trial:
        history = jnp.full(RING_POSITION_COUNT + 1, -1) if earlier is None else earlier["history"]
        colour_count = self.settings.colours
        target_index = history[params.back - 1]
        has_target = target_index >= 0
        is_match = draw.chance(params.matches) & has_target
        # A non-match is any colour except the target's, or any colour at all if there is no target yet.
        non_match_index = (target_index + draw.between(1, colour_count - has_target)) % colour_count
        colour_index = jnp.where(is_match, target_index, non_match_index)

        lags = np.arange(1, len(history) + 1)
        adjacent_lag_mask = jnp.abs(lags - params.back) == 1
        labels = {
            "history": jnp.append(colour_index, history[:-1]),
            "lure": ~is_match & (adjacent_lag_mask & (history == colour_index)).any(),
        }
        probe_screen = screen("probe", params.response_steps, 2 * np.pi * colour_index / colour_count)
        return Trial([probe_screen], answer=jnp.int32(is_match), labels=labels)
