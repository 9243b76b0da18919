"""The temporal bisection paradigm."""

from typing import override

import jax.numpy as jnp

from gemjax.tasks.base import Labels, Params
from gemjax.tasks.paradigms.components import Draws, Trial, screen
from gemjax.tasks.paradigms.env import Paradigm


class Bisection(Paradigm):
    """Temporal bisection: report whether an interval was nearer to a short or to a long anchor duration.

    The interval runs from the fixation point's last step to the probe. The probe's cue gives the index of the pair of
    anchors that applies. The interval is long if it exceeds their geometric mean, which is the label `boundary`.
    """

    name = "Bisection-gemjax"
    keys = ("short", "long")

    @override
    def trial(self, draw: Draws, params: Params, earlier: Labels | None) -> Trial:
        range_index = draw.between(0, params.ranges - 1)
        short_anchor = params.short * 2.0**range_index
        interval = jnp.int32(jnp.round(short_anchor * params.ratio ** draw.uniform()))
        boundary = short_anchor * params.ratio**0.5
        screens = [screen("interval", interval - 1), screen("probe", params.response_steps, cue=range_index)]
        return Trial(
            screens, answer=jnp.int32(interval > boundary), labels={"interval": interval, "boundary": boundary}
        )
