"""Episodic memory with `addressing: tables`: recent inputs, retrieved only by the time at which they were seen."""

from typing import override

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gemjax.agents.gem.faculty import Faculty, Inputs
from gemjax.modules.layers import create_fixed_projection
from gemjax.modules.recurrence import through_time
from gemjax.runtime.xla_hints import add_barrier, concatenate_arrays
from gemjax.settings.faculties import EpisodicSettings

TABLE_GAIN = 3.0
"""Speeds up the learning of the read tables, since Adam updates every parameter at about the same rate."""


class LagTablesState(struct.PyTreeNode):
    """The stored inputs of the current episode. Each is the fovea, projected to at most `channels` values.

    Attributes:
        step_count: `[B]` The number of steps stored so far.
        first_percept: `[B, channels]` The input of the episode's first step.
        percepts: `[B, channels, span]` The last `span` inputs, oldest first.
    """

    step_count: Array
    first_percept: Array
    percepts: Array


class LagTablesFaculty(Faculty):
    """A buffer of the last `span` inputs, read through learned tables of time offsets.

    At step `t` of an episode, each head computes:

        recalled = gain * sum over s of (back[t - s] + mirror[t + s]) * percept[s]

    The table `back` can address "k steps ago", and `mirror` can address the inputs in reverse order. Both start at
    zero. The stored values are not learned, so no gradient has to cross a delay.

    The features are `recalled` `[..., heads * channels]`, and `opening` `[..., channels]`, which is the episode's first
    input. This faculty is gemjax's addition to GEM.
    """

    schema = EpisodicSettings

    @property
    def fovea_projection(self) -> np.ndarray:
        """The fixed matrix `[F, channels]` that maps the fovea to a stored input."""
        return create_fixed_projection(self.input_fovea_size, self.settings.channels)

    @override
    def setup(self) -> None:
        head_count = self.settings.heads
        span = self.settings.span
        # `back` has the order of `LagTablesState.percepts`: the longest lag comes first.
        self.back = self.param("back", nn.initializers.zeros, (head_count, span))
        self.mirror = self.param("mirror", nn.initializers.zeros, (head_count, 2 * span))

    @override
    def initial_state(self, batch: int) -> LagTablesState:
        channel_count = self.fovea_projection.shape[1]
        return LagTablesState(
            step_count=jnp.zeros(batch, jnp.int32),
            first_percept=jnp.zeros((batch, channel_count)),
            percepts=jnp.zeros((batch, channel_count, self.settings.span)),
        )

    @override
    def step(self, state: LagTablesState, inputs: Inputs) -> tuple[LagTablesState, dict[str, Array]]:
        percept = self._project_fovea(inputs)
        step_count, first_percept = _advance_episode((state.step_count, state.first_percept), percept)
        percepts = concatenate_arrays([state.percepts[..., 1:], percept[..., None]])

        read_weights = self._compute_read_weights(step_count - 1)
        recalled = (read_weights[:, :, None] * percepts[:, None]).sum(-1)

        next_state = LagTablesState(step_count=step_count, first_percept=first_percept, percepts=percepts)
        return next_state, {"recalled": recalled.reshape(len(step_count), -1), "opening": first_percept}

    @override
    def scan(self, state: LagTablesState, inputs: Inputs, first: Array) -> tuple[LagTablesState, dict[str, Array]]:
        span = self.settings.span
        new_percepts = self._project_fovea(inputs)
        initial_carry = (state.step_count, state.first_percept)
        step_counts, first_percepts = through_time(_advance_episode, initial_carry, new_percepts, first)
        all_percepts = concatenate_arrays([state.percepts[..., 1:], new_percepts.transpose(1, 2, 0)])

        # Skewing aligns each step's weights with `all_percepts` `[B, channels, span + T - 1]`. One matrix product for
        # each environment then computes the reads of all steps.
        read_weights = self._compute_read_weights(step_counts.T - 1).swapaxes(1, 2)
        recalled = jnp.einsum("bhts,bds->tbhd", _skew_rows(read_weights), all_percepts)

        is_in_last_episode = np.arange(span, 0, -1) <= step_counts[-1, :, None, None]
        final_state = LagTablesState(
            step_count=step_counts[-1],
            first_percept=first_percepts[-1],
            percepts=all_percepts[..., -span:] * is_in_last_episode,
        )
        return final_state, {"recalled": recalled.reshape(*step_counts.shape, -1), "opening": first_percepts}

    @override
    def read(self, output: dict[str, Array]) -> dict[str, Array]:
        return output

    @override
    def lesion_names(self) -> list[str]:
        return ["episodic", "recalled", "opening"]

    def _project_fovea(self, inputs: Inputs) -> Array:
        return jax.lax.stop_gradient(inputs.fovea) @ self.fovea_projection

    def _compute_read_weights(self, step_index: Array) -> Array:
        """Return weights `[..., heads, span]` at each `step_index` `[...]`, with zeros before the episode's start."""
        span = self.settings.span
        # `dynamic_slice` clamps a start index that is too large. The right padding makes such a slice all zeros.
        padded_mirror = jnp.pad(self.mirror, ((0, 0), (span - 1, span)))

        def slice_mirror_table(start_index: Array) -> Array:
            return jax.lax.dynamic_slice_in_dim(padded_mirror, start_index, span, axis=1)

        mirror_weights = add_barrier(jax.vmap(slice_mirror_table)(2 * step_index.ravel()))
        weights = self.back + mirror_weights.reshape(*step_index.shape, -1, span)
        lags = np.arange(span)[::-1]
        is_in_episode = lags <= step_index[..., None, None]
        return add_barrier(TABLE_GAIN * weights * is_in_episode)


def _advance_episode(carry: tuple[Array, Array], percept: Array) -> tuple[Array, Array]:
    """Return the incremented step count, and the episode's first percept."""
    step_count, first_percept = carry
    is_first_step = step_count[:, None] == 0
    return step_count + 1, jnp.where(is_first_step, percept, first_percept)


def _skew_rows(rows: Array) -> Array:
    """Return `rows` `[..., T, n]` as `[..., T, n + T - 1]`, with row `t` shifted right by `t` and padded with zeros."""
    *leading_shape, row_count, column_count = rows.shape
    pad_widths = [(0, 0)] * (rows.ndim - 1) + [(0, row_count)]
    flat_rows = add_barrier(jnp.pad(rows, pad_widths)).reshape(*leading_shape, -1)
    # Reshaping to rows that are one element shorter shifts each row one column further than the row before it.
    return add_barrier(flat_rows[..., :-row_count]).reshape(*leading_shape, row_count, column_count + row_count - 1)
