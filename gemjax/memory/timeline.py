"""A scale-invariant record of past events: leaky integrators, and the time cells that invert their transform."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gemjax.modules.recurrence import clear_by_mask
from gemjax.runtime.xla_hints import add_barrier
from gemjax.settings.agents import TimelineSettings

DEFAULT_TIMELINE_SETTINGS = TimelineSettings()
CHUNK_STEPS = 32  # the number of steps that `Timeline.sequence` processes in parallel


@dataclass(frozen=True)
class Timeline:
    """Time cells that record when each input channel was active, with a precision that falls with the lag.

    The model (Shankar and Howard) is a bank of leaky integrators `F`, which compute the Laplace transform of the input
    `f`. Post's formula inverts it, which gives a time cell `T` that peaks at the lag `tau = k / s`:

        dF(s)/dt = -s F(s) + f(t)
        T = (-1)^k s^(k+1) F^(k)(s) / k!

    The usual finite differences for the derivative `F^(k)` fail in float32, so the state holds the scaled derivatives
    themselves, `x_j = (-s)^j s F^(j) / j!` for `j` from 0 to `k`. They form a cascade of stages:

        dx_j/dt = s (x_(j-1) - x_j)

    Each step integrates this cascade exactly, and `x_k` is the time cell. Its response to a unit impulse is the gamma
    density `s^(k+1) t^k exp(-s t) / k!`.

    A timeline has no learned params, so it is a plain object that any Flax module can hold. `tau_min`, `tau_max` and
    `dt` may be traced, and gradients flow to them and to the input.

    Attributes:
        cells: The number of time cells for each channel, L. Their peak lags are spaced logarithmically.
        order: The order `k` of the inverse. A higher order gives narrower time fields.
        tau_min: The peak lag of the first cell.
        tau_max: The peak lag of the last cell.
        dt: The duration of one step, in the units of `tau_min` and `tau_max`.

    Raises:
        ValueError: If a field is a Python number that is not positive and finite.
    """

    cells: int = DEFAULT_TIMELINE_SETTINGS.cells
    order: int = DEFAULT_TIMELINE_SETTINGS.order
    tau_min: float | Array = DEFAULT_TIMELINE_SETTINGS.tau_min
    tau_max: float | Array = 100.0
    dt: float | Array = 1.0

    def __post_init__(self) -> None:
        for name in ("cells", "order", "tau_min", "tau_max", "dt"):
            value = getattr(self, name)
            if isinstance(value, int | float) and not 0 < value < np.inf:
                raise ValueError(f"Timeline: {name} must be above 0 and finite, not {value}")

    @property
    def tau(self) -> Array:
        """The lag at which each cell's response peaks, `[L]`."""
        return self.tau_min * (self.tau_max / self.tau_min) ** jnp.linspace(0.0, 1.0, self.cells)

    @property
    def _stage_count(self) -> int:
        return self.order + 1

    @property
    def _input_gain(self) -> Array:
        """The amount `[k + 1, L]` that a unit impulse adds to the state: `s` in the first stage, and 0 in the rest."""
        is_first_stage = np.arange(self._stage_count) == 0
        return (self.order / self.tau) * is_first_stage[:, None]

    def empty(self, shape: tuple[int, ...]) -> Array:
        """Create the state of a timeline that has recorded no events.

        Args:
            shape: The shape of one step's events, `[..., E]`.

        Returns:
            Zeros of shape `[..., k + 1, E, L]`.
        """
        return jnp.zeros((*shape[:-1], self._stage_count, shape[-1], self.cells))

    def _compute_transition_delta(self, elapsed: float | Array) -> Array:
        """Return the cascade's transition matrix over `elapsed` time, minus the identity, `[k + 1, k + 1, L]`.

        The matrix is `exp(elapsed * s * (shift - I))`, whose entries are Poisson probabilities. Adding a change, with
        `expm1` on its diagonal, keeps slow cells accurate. Multiplying by a number just below 1 would not.
        """
        poisson_mean = elapsed * self.order / self.tau
        stage_indices = np.arange(self._stage_count)
        stage_distance = (stage_indices[:, None] - stage_indices)[..., None]
        poisson_count = np.maximum(stage_distance, 0)
        log_factorial = np.vectorize(math.lgamma)(poisson_count + 1)
        probabilities = jnp.exp(poisson_count * jnp.log(poisson_mean) - poisson_mean - log_factorial)
        diagonal = jnp.where(stage_distance == 0, jnp.expm1(-poisson_mean), 0.0)
        return jnp.where(stage_distance > 0, probabilities, diagonal)

    def _apply_transition_delta(self, state: Array, delta: Array) -> Array:
        """Return `state + delta @ state`, where the product is over the stages."""
        terms = (delta[:, stage, None] * state[..., stage, None, :, :] for stage in range(self._stage_count))
        return state + sum(terms)

    def advance(self, state: Array) -> Array:
        """Let one step pass without any input.

        Args:
            state: The state, `[..., k + 1, E, L]`.

        Returns:
            The state `dt` later.
        """
        return self._apply_transition_delta(state, self._compute_transition_delta(self.dt))

    def step(self, state: Array, events: Array, first: Array | None = None) -> Array:
        """Let one step pass, then record new events.

        Args:
            state: The previous state, `[..., k + 1, E, L]`.
            events: The size of the impulse on each channel, `[..., E]`.
            first: A mask `[...]` of the timelines to clear before the step, or None to clear none.

        Returns:
            The next state.
        """
        state = add_barrier(clear_by_mask(state, first))
        return self.advance(state) + self._input_gain[:, None] * events[..., None, :, None]

    def sequence(self, events: Array, first: Array | None = None, state: Array | None = None) -> tuple[Array, Array]:
        """Apply `step` over a sequence.

        The sequence is processed in chunks. Within a chunk the response is one product with the impulse response, so
        the state is carried sequentially only from one chunk to the next.

        Args:
            events: The impulses of each step, `[T, ..., E]`.
            first: A mask `[T, ...]` of the steps before which the timeline is cleared, or None to clear none.
            state: The state before the first step. The default is an empty one.

        Returns:
            The state after the last step, and the time cells after each step, `[T, ..., E, L]`.
        """
        if state is None:
            state = self.empty(events.shape[1:])
        if first is None:
            first = jnp.zeros(events.shape[:-1], bool)
        remainder_size = len(events) % CHUNK_STEPS
        remainder_start = len(events) - remainder_size

        responses = [jnp.zeros((0, *events.shape[1:], self.cells))]  # gives the result its shape if T is 0
        if remainder_start > 0:
            state, time_cells = self._scan_chunks(state, events[:remainder_start], first[:remainder_start], CHUNK_STEPS)
            responses.append(time_cells)
        if remainder_size > 0:
            state, time_cells = self._scan_chunks(
                state, events[remainder_start:], first[remainder_start:], remainder_size
            )
            responses.append(time_cells)
        return state, jnp.concatenate(responses)

    def _scan_chunks(self, state: Array, events: Array, first: Array, chunk_size: int) -> tuple[Array, Array]:
        """Return the result of `sequence`, for a sequence whose length is a multiple of `chunk_size`."""
        chunked_events = events.reshape(-1, chunk_size, *events.shape[1:])
        chunked_first = first.reshape(-1, chunk_size, *first.shape[1:])
        state, time_cells = jax.lax.scan(self._build_chunk_step(chunk_size), state, (chunked_events, chunked_first))
        return state, time_cells.reshape(-1, *time_cells.shape[2:])

    def _build_chunk_step(self, chunk_size: int) -> Callable[[Array, tuple[Array, Array]], tuple[Array, Array]]:
        """Return a scan body that maps a state and a chunk's `(events, first)` to the next state and the time cells."""
        elapsed_times = self.dt * jnp.arange(1.0, chunk_size + 1)
        deltas = jax.vmap(self._compute_transition_delta)(elapsed_times)  # [step, k + 1, k + 1, L]
        transitions = deltas + np.eye(self._stage_count)[..., None]
        delayed_responses = transitions[:-1, :, 0] * self.order / self.tau
        impulse_response = jnp.concatenate([self._input_gain[None], delayed_responses])  # [lag, k + 1, L]
        source_indices = np.arange(chunk_size)[:, None] - np.arange(chunk_size)  # [step, lag]: step - lag

        def process_chunk(state: Array, chunk: tuple[Array, Array]) -> tuple[Array, Array]:
            events, first = chunk
            episode_index = jnp.cumsum(first, 0)  # 0 for the episode that `state` belongs to
            batch_axes = (1,) * (episode_index.ndim - 1)

            # The contribution of the chunk's own events, from earlier steps of the same episode.
            source_mask = episode_index[source_indices] == episode_index[:, None]
            source_mask &= (source_indices >= 0).reshape(chunk_size, chunk_size, *batch_axes)
            lagged_events = jnp.where(source_mask[..., None], events[source_indices], 0)  # [step, lag, ..., E]
            event_cells = jnp.einsum("tg...,gl->t...l", lagged_events, impulse_response[:, -1], precision="highest")
            event_state = jnp.einsum("g...e,gjl->...jel", lagged_events[-1], impulse_response, precision="highest")

            # The contribution of `state`, which lasts until the chunk's first reset.
            carried_cells = sum(
                transitions[:, -1, stage].reshape(chunk_size, *batch_axes, 1, -1) * state[..., stage, :, :]
                for stage in range(self._stage_count)
            )
            carried_state = self._apply_transition_delta(state, deltas[-1])

            time_cells = clear_by_mask(carried_cells, episode_index > 0) + event_cells
            next_state = clear_by_mask(carried_state, episode_index[-1] > 0) + event_state
            return next_state, time_cells

        return process_chunk

    def time_cells(self, state: Array) -> Array:
        """Read the time cells, which estimate the input at each lag `tau`.

        Args:
            state: The state, `[..., k + 1, E, L]`.

        Returns:
            The time cells, `[..., E, L]`.
        """
        return state[..., -1, :, :]

    def laplace(self, state: Array) -> Array:
        """Read the leaky integrators `F(s)`, which are the Laplace transform of the past input.

        Args:
            state: The state, `[..., k + 1, E, L]`.

        Returns:
            The integrators, `[..., E, L]`.
        """
        return state[..., 0, :, :] * self.tau / self.order
