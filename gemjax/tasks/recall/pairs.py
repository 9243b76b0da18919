"""Recall tasks that show pairs of a cue and a value, and then ask for the value of a cue."""

from typing import override

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.runtime.types import PRNGKey
from gemjax.settings.recall_tasks import ImagePairsSettings, NoisyCuesSettings, PairedAssociatesSettings, PairSettings
from gemjax.tasks.base import Params
from gemjax.tasks.recall.base import RecallState, RecallTask, sample_distinct_indices, sample_symbols


class PairItems(struct.PyTreeNode):
    """The contents of an episode of a `PairTask`.

    Attributes:
        cues: `[steps, ...]` The cue of each step, questions included.
        values: `[pairs]` The value of each studied pair.
    """

    cues: Array
    values: Array


class PairTask(RecallTask):
    """Each study step shows a cue and a one-hot value. A question shows a cue, with zeros in place of the value."""

    settings: PairSettings

    @override
    @property
    def num_actions(self) -> int:
        return self.settings.values

    def sample_cues(self, key: PRNGKey) -> Array:
        """Sample the cue of each pair.

        Args:
            key: The random key.

        Returns:
            The cues, `[pairs, ...]`.
        """
        raise NotImplementedError

    def sample_asked_pairs(self, key: PRNGKey, cues: Array) -> Array:
        """Sample the pair that answers each question.

        Args:
            key: The random key.
            cues: The result of `sample_cues`.

        Returns:
            `[questions]` indices of different pairs. By default they are uniform.
        """
        return sample_distinct_indices(key, self.settings.questions, self.settings.pairs)

    def get_cue(self, state: RecallState) -> Array:
        """Return the cue of the step `state.time`.

        Args:
            state: The episode's state.
        """
        return state.items.cues.at[state.time].get(mode="clip")

    def render_value(self, state: RecallState) -> Array:
        """Return the one-hot value of the step `state.time`, or zeros for a question.

        Args:
            state: The episode's state.
        """
        return jax.nn.one_hot(state.items.values.at[state.time].get(mode="fill", fill_value=-1), self.num_actions)

    @override
    def sample_episode(self, key: PRNGKey) -> tuple[PairItems, Array]:
        settings = self.settings
        cue_key, value_key, question_key = jax.random.split(key, 3)
        cues = self.sample_cues(cue_key)
        values = sample_symbols(value_key, (settings.pairs,), settings.values)
        asked_pairs = self.sample_asked_pairs(question_key, cues)
        return PairItems(cues=jnp.concatenate([cues, cues[asked_pairs]]), values=values), values[asked_pairs]


class PairedAssociates(PairTask):
    """The cues are one-hot symbols, and no two pairs have the same cue."""

    settings: PairedAssociatesSettings

    name = "PairedAssociates-gemjax"

    @override
    def sample_cues(self, key: PRNGKey) -> Array:
        return sample_distinct_indices(key, self.settings.pairs, self.settings.cues)

    @override
    def render_step(self, key: PRNGKey, state: RecallState, params: Params) -> Array:
        return jnp.concatenate([jax.nn.one_hot(self.get_cue(state), self.settings.cues), self.render_value(state)])


class OverwrittenPairs(PairTask):
    """The cues are one-hot symbols that repeat. The answer is the value in the last pair with that cue."""

    name = "OverwrittenPairs-gemjax"

    @override
    def sample_cues(self, key: PRNGKey) -> Array:
        cue_count = self.settings.questions
        first_key, later_key = jax.random.split(key)
        first_cues = sample_distinct_indices(first_key, cue_count, cue_count)
        return jnp.concatenate([first_cues, sample_symbols(later_key, (self.settings.pairs - cue_count,), cue_count)])

    @override
    def sample_asked_pairs(self, key: PRNGKey, cues: Array) -> Array:
        asked_cues = sample_distinct_indices(key, self.settings.questions, self.settings.questions)
        return ((cues == asked_cues[:, None]) * jnp.arange(len(cues))).max(-1)

    @override
    def render_step(self, key: PRNGKey, state: RecallState, params: Params) -> Array:
        return jnp.concatenate([jax.nn.one_hot(self.get_cue(state), self.settings.questions), self.render_value(state)])


class NoisyCues(PairTask):
    """The cues are standard normal vectors, with independent noise on each presentation."""

    settings: NoisyCuesSettings

    name = "NoisyCues-gemjax"

    @override
    def sample_cues(self, key: PRNGKey) -> Array:
        return jax.random.normal(key, (self.settings.pairs, self.settings.features))

    @override
    def render_step(self, key: PRNGKey, state: RecallState, params: Params) -> Array:
        cue = self.get_cue(state)
        return jnp.concatenate([cue + params.noise * jax.random.normal(key, cue.shape), self.render_value(state)])


class ImagePairs(PairTask):
    """The cues are RGB images of coloured squares, with independent pixel noise on each presentation.

    The observation has the entries `image` and `value`.
    """

    settings: ImagePairsSettings

    name = "ImagePairs-gemjax"

    @override
    def sample_cues(self, key: PRNGKey) -> Array:
        grid_size = self.settings.GRID_SIZE
        return jax.random.bits(key, (self.settings.pairs, grid_size, grid_size, 3), jnp.uint8)

    @override
    def render_step(self, key: PRNGKey, state: RecallState, params: Params) -> dict[str, Array]:
        block_size = self.settings.block_size
        cue = jnp.float32(self.get_cue(state)).repeat(block_size, 0).repeat(block_size, 1)
        noise = jnp.float32(jax.random.bits(key, cue.shape, jnp.uint8))
        return {"image": jnp.uint8(cue + params.noise * (noise - cue)), "value": self.render_value(state)}
