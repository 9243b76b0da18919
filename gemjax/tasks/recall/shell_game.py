"""A recall task in which a state must be tracked through a series of updates."""

from typing import override

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.runtime.types import PRNGKey
from gemjax.settings.recall_tasks import ShellGameSettings
from gemjax.tasks.base import Params
from gemjax.tasks.recall.base import RecallState, RecallTask, sample_distinct_pairs, sample_symbols


class ShellGameItems(struct.PyTreeNode):
    """The contents of an episode of `ShellGame`.

    Attributes:
        first_cup: The cup that hides the ball at the start.
        swaps: `[swaps, 2]` The two cups of each swap.
    """

    first_cup: Array
    swaps: Array


class ShellGame(RecallTask):
    """The first step shows the ball's cup, and each further step of the study phase swaps two cups.

    The observation is the one-hot cup of the ball, a mask of the two swapped cups, and the question flag.
    """

    settings: ShellGameSettings

    name = "ShellGame-gemjax"

    @override
    @property
    def num_actions(self) -> int:
        return self.settings.cups

    @override
    def sample_episode(self, key: PRNGKey) -> tuple[ShellGameItems, Array]:
        def apply_swap(cup: Array, pair: Array) -> tuple[Array, None]:
            return jnp.where((pair == cup).any(), pair.sum() - cup, cup), None

        cup_key, swap_key = jax.random.split(key)
        first_cup = sample_symbols(cup_key, (), self.settings.cups)
        swaps = sample_distinct_pairs(swap_key, self.settings.swaps, self.settings.cups)
        last_cup, _ = jax.lax.scan(apply_swap, first_cup, swaps)
        return ShellGameItems(first_cup, swaps), last_cup[None]

    @override
    def render_step(self, key: PRNGKey, state: RecallState, params: Params) -> Array:
        is_question = self.is_question(state)
        is_swap = (state.time > 0) & ~is_question
        ball = (state.time == 0) * jax.nn.one_hot(state.items.first_cup, self.num_actions)
        swap = is_swap * jax.nn.one_hot(state.items.swaps.at[state.time - 1].get(mode="clip"), self.num_actions).sum(0)
        return jnp.concatenate([ball, swap, jnp.float32(is_question)[None]])
