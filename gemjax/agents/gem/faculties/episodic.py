"""Episodic memory as a faculty of GEM: what it stores of the inputs, and what the controller receives."""

from typing import override

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from gemjax.agents.gem.faculties.lag_tables import LagTablesFaculty
from gemjax.agents.gem.faculty import Faculty, Inputs
from gemjax.agents.interface import Segment
from gemjax.memory.episodic_buffer import EpisodicBuffer, Write
from gemjax.memory.episodic_reader import OUTPUT_GAIN, QUERY_LESIONS, EpisodicReader
from gemjax.modules.layers import create_fixed_projection
from gemjax.runtime.xla_hints import concatenate_arrays
from gemjax.settings.faculties import EpisodicSettings

EVENT_THRESHOLD = 3.5
"""A step is an event if a feature's magnitude exceeds this. In a standardised observation, such a value is rare."""
MAX_ACTION_FEATURES = 16
RECORDED_ENTRY_COUNT = 8
"""The number of entries, those of highest weight, that a recording has for each head on each step."""
QUERY_PENALTY = 0.0015
"""The weight of the squared norm of the reader's params in the loss."""


class EpisodicOutput(struct.PyTreeNode):
    """The output of `EpisodicFaculty`.

    Attributes:
        recalled: `[..., n]` The features of all heads. It is None in what acting stores for learning.
        salient: `[..., V]` The content of the buffer's most surprising entry.
        write: The step's effect on the buffer.
        attention: `[B, heads, span]` The weight of each slot. It is None in learning.
        lags: `[B, span]` The age in steps of the entry in each slot, or 0 for an unused slot. It is None in learning.
    """

    recalled: Array | None
    salient: Array
    write: Write
    attention: Array | None = None
    lags: Array | None = None


class EpisodicFaculty(Faculty):
    """An `EpisodicBuffer` of the episode's surprising steps, and an `EpisodicReader` that queries it on every step.

    The GRU's output, if GEM has one, is the context of the query. docs/explanation/episodic-memory.md has the
    equations.
    """

    schema = EpisodicSettings
    reads = ("gru",)

    @override
    @classmethod
    def select_variant(cls, settings: EpisodicSettings) -> type[Faculty]:
        return LagTablesFaculty if settings.addressing == "tables" else cls

    @property
    def percept_size(self) -> int:
        """The number of stored features of an observation."""
        return sum(min(run.stop - run.start, self.settings.channels) for run, _ in self.spec.iterate_runs())

    @override
    def setup(self) -> None:
        self.reader = EpisodicReader(self.percept_size, self.settings.heads, self.lesions)

    @override
    def initial_state(self, batch: int) -> EpisodicBuffer:
        action_size = min(self.spec.action_size, MAX_ACTION_FEATURES)
        return EpisodicBuffer.create_empty(batch, self.settings.span, self.percept_size, action_size)

    @override
    def step(self, state: EpisodicBuffer, inputs: Inputs) -> tuple[EpisodicBuffer, EpisodicOutput]:
        percept, is_event = self._encode_observation(inputs.observation)
        action = _reduce_features(inputs.action, MAX_ACTION_FEATURES, is_one_hot=self.spec.discrete)
        state, write = state.add_step(percept, action, inputs.reward, is_event, "retention" not in self.lesions)

        current, context, lags = jax.tree.map(
            lambda leaf: leaf[:, None], (write.entry, _get_context(inputs), state.lags)
        )
        recall = self.reader(current, context, state.entries, lags)
        return state, EpisodicOutput(
            recalled=recall.features[:, 0],
            salient=state.salient_content,
            write=write,
            attention=recall.attention[:, 0],
            lags=state.lags,
        )

    @override
    def stored(self, output: EpisodicOutput) -> EpisodicOutput:
        return EpisodicOutput(recalled=None, salient=output.salient, write=output.write)

    @override
    def recompute_output(self, state: EpisodicBuffer, inputs: Inputs, stored: EpisodicOutput) -> EpisodicOutput:
        writes, context = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), (stored.write, _get_context(inputs)))
        recall = self.reader(writes.entry, context, *state.append_writes(writes))
        return stored.replace(recalled=recall.features.swapaxes(0, 1))

    @override
    def losses(self, output: EpisodicOutput, inputs: Inputs, segment: Segment) -> dict[str, Array]:
        # Without a penalty, Adam turns gradient noise into a random walk, which saturates the attention at random.
        squared_norm = optax.tree.norm(self.reader.variables["params"], squared=True)
        return {"query_penalty": jnp.broadcast_to(QUERY_PENALTY * squared_norm, segment.reward.shape)}

    @override
    def read(self, output: EpisodicOutput) -> dict[str, Array]:
        assert output.recalled is not None
        return {"recalled": output.recalled, "salient": OUTPUT_GAIN * output.salient}

    @override
    def activity(self, output: EpisodicOutput) -> dict[str, Array]:
        assert output.attention is not None
        assert output.lags is not None
        attention, slots = jax.lax.top_k(output.attention, min(RECORDED_ENTRY_COUNT, self.settings.span))
        return {
            "recall_attention": attention,
            "recall_lag": jnp.take_along_axis(output.lags[:, None], slots, -1).astype(attention.dtype),
            "written": (output.write.slot < self.settings.span).astype(attention.dtype),
        }

    @override
    def lesion_names(self) -> list[str]:
        return ["episodic", "recalled", "salient", *QUERY_LESIONS, "retention"]

    def _encode_observation(self, observation: Array) -> tuple[Array, Array]:
        """Return the percept `[B, percept_size]`, and whether the step is an event `[B]`."""
        parts, event_features = [], []
        # Each image is reduced separately, so that it does not drown the features beside it.
        for run, image in self.spec.iterate_runs():
            parts.append(_reduce_features(observation[:, run], self.settings.channels))
            event_features.append(parts[-1] if image else observation[:, run])
        return concatenate_arrays(parts), (jnp.abs(concatenate_arrays(event_features)) > EVENT_THRESHOLD).any(-1)


def _get_context(inputs: Inputs) -> Array | None:
    return inputs.others.get("gru")


def _reduce_features(features: Array, max_size: int, is_one_hot: bool = False) -> Array:
    """Return `features` `[B, n]`, or a fixed random projection if n is above `max_size`.

    The projection preserves the variance of a feature or, if `is_one_hot` is true, the norm of the vector.
    """
    size = features.shape[-1]
    if size <= max_size:
        return features
    scale = (size / max_size) ** 0.5 if is_one_hot else 1
    return features @ (scale * create_fixed_projection(size, max_size))
