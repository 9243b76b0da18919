"""The learned read of episodic memory: attention over an `EpisodicBuffer` by content, by lag and by order."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gemjax.memory.episodic_buffer import PHASE_COUNT, SALIENCE_SIZE, STEP_PERIODS, Entry
from gemjax.modules.distributions import MASKED_LOGIT
from gemjax.modules.layers import Dense
from gemjax.runtime.xla_hints import add_barrier, concatenate_arrays, reduce_max

CONTEXT_SIZE = 8
"""The number of features to which the context is reduced before it enters the cue."""
MAX_LINEAR_LAG = 64
"""The lag beyond which a time cell falls as a power of the lag, and no longer exponentially."""
LAG_UNIT = 8

# Adam updates every parameter at about the same rate. These gains let attention become sharp within a run.
CONTENT_GAIN = 3.0
PHASE_GAIN = 8.0
TIME_CELL_GAIN = 2.0
OUTPUT_GAIN = 2.0

QUERY_LESIONS = ("content_query", "lag_query", "order_query")
"""The lesions that each remove one way of addressing the buffer."""


class Query(struct.PyTreeNode):
    """The coefficients of each head's scores. The leading axes are `[B, T, heads]`.

    Attributes:
        content: `[..., V]` The weights of `Entry.content`.
        tags: `[..., K]` The weights of `Entry.tags`.
        time_cell: `[..., 2]` The weights of the logarithm of the lag, and of the lag.
    """

    content: Array
    tags: Array
    time_cell: Array


class Recall(struct.PyTreeNode):
    """The result of a read. The leading axes are `[B, T]`.

    Attributes:
        features: `[..., heads * V]` For each head, the weighted sum of `Entry.content`. Its last feature is the total
            weight, which tells whether anything matched.
        attention: `[..., heads, E]` The weight of each entry.
    """

    features: Array
    attention: Array


class EpisodicReader(nn.Module):
    """Attention whose params all act at read time, so that the gradient reaches an entry of any age.

    On step `t`, each head scores the entry of each earlier step `s`, and reads:

        score[s] = (q + similarity * percept[t]) . content[s] + u . salience[s]
                   + k log(t - s) + r (t - s) + (c + A cos(phase[t]) + B sin(phase[t])) . code(phase[s])
        read = sum over s of exp(score[s]) content[s] / (1 + sum over s of exp(score[s]))

    `q`, `u`, `k`, `r`, `c`, `A` and `B` are affine functions of the cue, and start at zero. The terms in `k` and `r`
    are the logarithm of a time cell's impulse response. Those in `c`, `A` and `B` can select one value of `s`, `t - s`
    or `t + s`, counted in steps or in events.

    Attributes:
        percept_size: The number of features in a percept, C.
        head_count: The number of heads.
        lesions: The names of the agent's active lesions. Those in `QUERY_LESIONS` apply here.
    """

    percept_size: int
    head_count: int
    lesions: frozenset[str] = frozenset()

    @nn.compact
    def __call__(self, current: Entry, context: Array | None, entries: Entry, lags: Array) -> Recall:
        """Read a set of entries on each of T steps.

        Args:
            current: The entry of each step, `[B, T, ...]`. The cue has its percept, action and reward.
            context: Further features for the cue, `[B, T, n]`, or None.
            entries: The entries to read, `[B, E, ...]`.
            lags: The age of each entry on each step, `[B, T, E]`. An entry with a lag of 0 is not read.

        Returns:
            What each head recalls.
        """
        percept, _, transition = jnp.split(current.content[..., :-1], [self.percept_size, 2 * self.percept_size], -1)
        cue_parts = [percept, transition]
        if context is not None:
            cue_parts.append(Dense(CONTEXT_SIZE, name="context")(context))
        cue = concatenate_arrays(cue_parts)
        cue *= cue.shape[-1] ** -0.5

        content, salience = self._compute_content_weights(cue, percept, current.content.shape[-1])
        phase = self._compute_phase_weights(cue, current.tags[..., :-SALIENCE_SIZE])
        time_cell = TIME_CELL_GAIN * ("lag_query" not in self.lesions) * self._project_cue(cue, "time_cell", 2)
        return _compute_attention(Query(content, concatenate_arrays([phase, salience]), time_cell), entries, lags)

    @nn.nowrap
    def _project_cue(self, cue: Array, name: str, size: int) -> Array:
        """Return an affine function `[B, T, heads, size]` of `cue`, which is initially zero."""
        layer = Dense(self.head_count * size, kernel_init=nn.initializers.zeros, name=name)
        return layer(cue).reshape(*cue.shape[:-1], self.head_count, size)

    @nn.nowrap
    def _compute_content_weights(self, cue: Array, percept: Array, content_size: int) -> tuple[Array, Array]:
        """Return each head's weights of `Entry.content`, and of the saliences in `Entry.tags`."""
        # Each head starts with one preference, in rotation: for the current percept, for the step that followed that
        # percept, or for a percept of high energy.
        preferences = np.eye(3, dtype=np.float32)[np.arange(self.head_count) % 3]
        similarity = CONTENT_GAIN * self.param(
            "similarity", nn.initializers.zeros, (len(preferences), 2, percept.shape[-1])
        )
        similarity += preferences[:, :2, None] * self.percept_size**-0.5
        match = (similarity * percept[..., None, None, :]).reshape(*cue.shape[:-1], self.head_count, -1)

        content = CONTENT_GAIN * self._project_cue(cue, "content", content_size)
        content += jnp.pad(match, [(0, 0)] * 3 + [(0, content_size - match.shape[-1])])
        salience = CONTENT_GAIN * self._project_cue(cue, "salience", SALIENCE_SIZE)
        salience += preferences[:, 2:] * (np.arange(SALIENCE_SIZE) == 0)
        if "content_query" in self.lesions:
            # The weight of the constant feature sets the threshold of every kind of read, so it remains.
            return content * (np.arange(content_size) == content_size - 1), jnp.zeros_like(salience)
        return content, salience

    @nn.nowrap
    def _compute_phase_weights(self, cue: Array, current_code: Array) -> Array:
        """Return each head's weights of the cosines and sines in `Entry.tags`, given those of the current step."""
        cosines, sines = add_barrier([jnp.tile(part[..., None, :], 2) for part in jnp.split(current_code, 2, -1)])
        weights = self._project_cue(cue, "phase_constant", 2 * PHASE_COUNT)
        weights += self._project_cue(cue, "phase_cosine", 2 * PHASE_COUNT) * cosines
        weights += self._project_cue(cue, "phase_sine", 2 * PHASE_COUNT) * sines
        is_step_phase = np.arange(2 * PHASE_COUNT) % PHASE_COUNT < len(STEP_PERIODS)
        is_lesioned = np.where(is_step_phase, "lag_query" in self.lesions, "order_query" in self.lesions)
        return weights * np.where(is_lesioned, 0, PHASE_GAIN).astype(np.float32)


def _compute_attention(query: Query, entries: Entry, lags: Array) -> Recall:
    """Return the read of `entries` `[B, E, ...]`, whose `lags` `[B, T, E]` are 0 where they are absent."""
    head_shape = query.content.shape[:-1]

    def multiply_heads(subscripts: str, per_head: Array, per_entry: Array) -> Array:
        rows = add_barrier(per_head).reshape(len(per_entry), -1, per_head.shape[-1])
        return jnp.einsum(subscripts, rows, per_entry).reshape(*head_shape, -1)

    log_lags = jnp.log(jnp.maximum(lags, 1))
    linear_lags = jnp.minimum(lags, MAX_LINEAR_LAG) / LAG_UNIT
    log_lags, linear_lags, mask = add_barrier((log_lags, linear_lags, jnp.where(lags > 0, 0, MASKED_LOGIT)))
    scores = add_barrier(
        multiply_heads("bqd,bed->bqe", query.content, entries.content)
        + multiply_heads("bqd,bed->bqe", query.tags, entries.tags)
        + query.time_cell[..., :1] * log_lags[:, :, None]
        + query.time_cell[..., 1:] * linear_lags[:, :, None]
        + mask[:, :, None]
    )

    # The score of recalling nothing is 0. The last feature of the content is 1, so the product also sums the weights.
    max_score = jax.lax.stop_gradient(jnp.maximum(reduce_max(scores, -1)[..., None], 0))
    weights = add_barrier(jnp.exp(scores - max_score))
    sums = multiply_heads("bqe,bed->bqd", weights, entries.content)
    total_weight = sums[..., -1:] + jnp.exp(-max_score)
    features = OUTPUT_GAIN * sums / total_weight
    return Recall(features=features.reshape(*head_shape[:-1], -1), attention=weights / total_weight)
