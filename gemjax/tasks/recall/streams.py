"""Recall tasks that show a random symbol on every step, and then ask for a few of those symbols."""

from typing import override

import jax
import jax.numpy as jnp
from jax import Array

from gemjax.runtime.types import PRNGKey
from gemjax.settings.recall_tasks import EventOrderSettings, MarkedSymbolSettings, RecallFirstSettings
from gemjax.tasks.base import Params
from gemjax.tasks.recall.base import RecallState, RecallTask, sample_distinct_indices, sample_symbols


class MarkedStream(RecallTask):
    """A stream of symbols, of which the marked ones are the answers, in order.

    The observation is the one-hot symbol, the mark and the question flag. `RecallState.items` has the marked steps.
    """

    settings: RecallFirstSettings | MarkedSymbolSettings | EventOrderSettings

    @override
    @property
    def num_actions(self) -> int:
        return self.settings.symbols

    def sample_marked_steps(self, key: PRNGKey) -> Array:
        """Sample the steps that have a mark.

        Args:
            key: The random key.

        Returns:
            One step index for each question, in increasing order.
        """
        raise NotImplementedError

    @override
    def sample_episode(self, key: PRNGKey) -> tuple[Array, Array]:
        step_key, symbol_key = jax.random.split(key)
        marked_steps = self.sample_marked_steps(step_key)
        return marked_steps, sample_symbols(symbol_key, marked_steps.shape, self.num_actions)

    @override
    def render_step(self, key: PRNGKey, state: RecallState, params: Params) -> Array:
        is_event = state.items == state.time
        is_marked = is_event.any()
        symbol = jnp.where(is_marked, (is_event * state.answers).sum(), sample_symbols(key, (), self.num_actions))
        flags = jnp.float32(jnp.stack([is_marked, self.is_question(state)]))
        return jnp.concatenate([jax.nn.one_hot(symbol, self.num_actions), flags])


class RecallFirst(MarkedStream):
    """Name the first symbol."""

    name = "RecallFirst-gemjax"

    @override
    def sample_marked_steps(self, key: PRNGKey) -> Array:
        return jnp.zeros(1, jnp.int32)


class MarkedSymbol(MarkedStream):
    """Name the symbol that had a mark, which was on a random step. Any noise features end the observation."""

    settings: MarkedSymbolSettings

    name = "MarkedSymbol-gemjax"

    @override
    def sample_marked_steps(self, key: PRNGKey) -> Array:
        return sample_symbols(key, (1,), self.settings.window)

    @override
    def render_step(self, key: PRNGKey, state: RecallState, params: Params) -> Array:
        if not self.settings.noise_features:
            return super().render_step(key, state, params)
        symbol_key, noise_key = jax.random.split(key)
        noise = jax.random.normal(noise_key, (self.settings.noise_features,))
        return jnp.concatenate([super().render_step(symbol_key, state, params), noise])


class DistantCue(MarkedSymbol):
    """`MarkedSymbol` with noise features, and thousands of steps between the mark and the question."""

    name = "DistantCue-gemjax"


class EventOrder(MarkedStream):
    """Name the symbols that had a mark, in their order."""

    settings: EventOrderSettings

    name = "EventOrder-gemjax"

    @override
    def sample_marked_steps(self, key: PRNGKey) -> Array:
        return sample_distinct_indices(key, self.settings.events, self.settings.length).sort()
