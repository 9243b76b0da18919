"""A plugin that registers a Flax cell whose initial carry is not zeros."""

import flax.linen as nn

from gemjax import agents

agents.register_cell("minimal", lambda width: nn.MGUCell(width, carry_init=nn.initializers.ones))
