"""An example paradigm, in which the agent reports whether a probe is the first or the second of two colours."""

from typing import override

import jax.numpy as jnp

from gemjax.tasks import register_paradigm
from gemjax.tasks.base import Params
from gemjax.tasks.paradigms import Draws, Paradigm, ParadigmSettings, Trial, screen


class OrderSettings(ParadigmSettings):
    """Memory for the order of two colours."""

    gap: int = 2
    """Number of steps between the two colours."""

    @override
    def longest_trial(self) -> float:
        return 2 + self.gap


class Order(Paradigm):
    """Two colours are shown in sequence, and then one of them is shown again as the probe."""

    name = "Order-example"
    keys = ("first", "second")

    @override
    def trial(self, draw: Draws, params: Params, earlier: dict | None) -> Trial:
        colours = draw.colours(2)
        probe_index = draw.between(0, 1)
        screens = [
            screen("sample", steps=1, colours=colours[0]),
            screen("delay", steps=self.settings.gap),
            screen("sample", steps=1, colours=colours[1]),
            screen("probe", steps=params.response_steps, colours=colours[probe_index]),
        ]
        return Trial(screens, answer=probe_index, labels={"difference": jnp.abs(colours[0] - colours[1])})


register_paradigm(Order, OrderSettings)
