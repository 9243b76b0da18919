"""The buffer of episodic memory, in which surprise decides which steps are written and which are kept.

Nothing here is learned, so a stored entry never goes stale when the params change.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gemjax.modules.recurrence import clear_by_mask
from gemjax.runtime.xla_hints import add_barrier, concatenate_arrays

STEP_PERIODS = (3, 7, 13, 29, 61, 137, 307, 673)
"""The periods of the phases that code a step's index. They are coprime, so the code identifies the step."""
EVENT_PERIODS = (3, 7, 13, 29)
"""The periods of the phases that code the number of events so far."""
PHASE_COUNT = len(STEP_PERIODS) + len(EVENT_PERIODS)
SALIENCE_SIZE = 3
"""The number of features of `Entry.tags` that follow the phases."""

PREDICTION_RATE = 1 / 8
"""The weight of the latest step in the moving average that predicts the next one."""
MIN_SURPRISE = 0.01
"""A step whose squared prediction error is at most this is not written."""
RETENTION_TIME = 10_000
"""The number of steps in which an entry's claim to its slot falls by a factor of e."""
MAX_SALIENCE = 10.0
FIRST_STEP_SALIENCE = 3.0
EMPTY = 0
"""The step number of an unused slot. An episode's first step has the number 1."""


class Entry(struct.PyTreeNode):
    """The record of one step. In a buffer, the leading axes are `[B, span]`.

    Attributes:
        content: `[..., 2 * C + A + 2]` What a read returns: the percept, the percept before it, the action and the
            reward between the two, and the constant 1.
        tags: `[..., 2 * PHASE_COUNT + SALIENCE_SIZE]` What a query can match besides: the cosines of the phases, their
            sines, the energies of the two percepts, and whether the step was the first.
    """

    content: Array
    tags: Array


class Write(struct.PyTreeNode):
    """The effect of one step on the buffer.

    Attributes:
        entry: The step's entry.
        step_number: `[...]` The step's position in its episode, from 1.
        slot: `[...]` The slot that received the entry, or `span` if the entry was not written.
    """

    entry: Entry
    step_number: Array
    slot: Array


class EpisodeContext(struct.PyTreeNode):
    """The part of the buffer's state that is zero at the start of an episode.

    Attributes:
        step_count: `[B]` The number of steps so far.
        event_count: `[B]` The number of those steps that were events.
        last_percept: `[B, C]` The latest percept.
        prediction: `[B, C + 1]` The moving average of the percept and the reward.
        step_numbers: `[B, span]` The number of the step in each slot, or `EMPTY`.
        priorities: `[B, span]` The logarithm of each entry's surprise, plus its step number over `RETENTION_TIME`.
    """

    step_count: Array
    event_count: Array
    last_percept: Array
    prediction: Array
    step_numbers: Array
    priorities: Array


class EpisodicBuffer(struct.PyTreeNode):
    """A fixed number of slots for the steps of the current episode.

    A step's surprise is the squared distance of its percept and reward from their moving average. A step with almost no
    surprise is not written. Any other takes an empty slot, or else replaces the entry of lowest priority among those
    that are more than `span / 2` steps old.

    Attributes:
        context: The counters, and which slots are in use.
        entries: The entry in each slot, which is zeros if the slot is unused.
    """

    context: EpisodeContext
    entries: Entry

    @classmethod
    def create_empty(cls, batch_size: int, span: int, percept_size: int, action_size: int) -> "EpisodicBuffer":
        """Create the buffer at the start of an episode.

        Args:
            batch_size: The number of environments, B.
            span: The number of slots.
            percept_size: The number of features in a percept, C.
            action_size: The number of features in an action, A.

        Returns:
            A buffer with no slot in use.
        """
        context = EpisodeContext(
            step_count=jnp.zeros(batch_size, jnp.int32),
            event_count=jnp.zeros(batch_size, jnp.int32),
            last_percept=jnp.zeros((batch_size, percept_size)),
            prediction=jnp.zeros((batch_size, percept_size + 1)),
            step_numbers=jnp.full((batch_size, span), EMPTY, jnp.int32),
            priorities=jnp.zeros((batch_size, span)),
        )
        entries = Entry(
            content=jnp.zeros((batch_size, span, 2 * percept_size + action_size + 2)),
            tags=jnp.zeros((batch_size, span, 2 * PHASE_COUNT + SALIENCE_SIZE)),
        )
        return cls(context, entries)

    @property
    def span(self) -> int:
        """The number of slots."""
        return self.context.step_numbers.shape[-1]

    @property
    def lags(self) -> Array:
        """The number of steps `[B, span]` from each entry to the latest step, or 0 for an unused slot."""
        step_numbers = self.context.step_numbers
        return jnp.where(step_numbers == EMPTY, 0, self.context.step_count[:, None] - step_numbers)

    @property
    def salient_content(self) -> Array:
        """The `Entry.content` `[B, V]` of highest priority from before the latest step, or zeros if there is none."""
        priorities = jnp.where(self.lags > 0, self.context.priorities, -jnp.inf)
        environments, slots = np.arange(len(priorities)), priorities.argmax(-1)
        return clear_by_mask(self.entries.content[environments, slots], self.lags[environments, slots] == 0)

    def add_step(
        self, percept: Array, action: Array, reward: Array, is_event: Array, is_selective: bool = True
    ) -> tuple["EpisodicBuffer", Write]:
        """Advance by one step, and write its entry if it is surprising.

        Args:
            percept: `[B, C]` The step's percept.
            action: `[B, A]` The action that led to it.
            reward: `[B]` The reward for that action.
            is_event: `[B]` Whether the step counts as an event.
            is_selective: If false, every step is equally surprising, so the buffer holds the last `span` steps.

        Returns:
            The next buffer, and the write.
        """
        context = self.context
        step_number = context.step_count + 1
        event_count = context.event_count + is_event
        reward_and_constant = jnp.stack([reward, jnp.ones_like(reward)], -1)
        entry = Entry(
            content=concatenate_arrays([percept, context.last_percept, action, reward_and_constant]),
            tags=_compute_tags(step_number, event_count, percept, context.last_percept),
        )

        prediction_error = concatenate_arrays([percept, reward[:, None]]) - context.prediction
        surprise = (prediction_error**2).sum(-1) if is_selective else jnp.ones_like(reward)
        slot = jnp.where(surprise > MIN_SURPRISE, self._find_weakest_slot(), self.span)
        priority = jnp.log(jnp.maximum(surprise, MIN_SURPRISE)) + step_number / RETENTION_TIME

        def write_slot(array: Array, value: Array) -> Array:
            return jnp.asarray(array).at[np.arange(len(slot)), slot].set(value, mode="drop", unique_indices=True)

        is_written = slot[:, None] == np.arange(self.span)
        next_context = EpisodeContext(
            step_count=step_number,
            event_count=event_count,
            last_percept=percept,
            prediction=context.prediction + PREDICTION_RATE * prediction_error,
            step_numbers=jnp.where(is_written, step_number[:, None], context.step_numbers),
            priorities=jnp.where(is_written, priority[:, None], context.priorities),
        )
        entries = jax.tree.map(write_slot, self.entries, entry)
        return EpisodicBuffer(next_context, entries), Write(entry, step_number, slot)

    def append_writes(self, writes: Write) -> tuple[Entry, Array]:
        """List every entry that any step of a sequence could read, without running the steps one at a time.

        Args:
            writes: The writes of the T steps that follow this state, with the leading axes `[B, T]`.

        Returns:
            The buffer's entries followed by those of `writes`, `[B, span + T, ...]`, and the lag of each entry at each
            step, `[B, T, span + T]`. A lag is 0 unless the buffer held the entry after that step's write.
        """
        batch_size, step_count = writes.slot.shape
        step_indices = np.arange(step_count, dtype=np.int32)
        # An entry that is never in the buffer gets an index after the last step.
        stored_indices = jnp.where(self.context.step_numbers == EMPTY, step_count, -1 - self.lags)
        new_indices = jnp.where(writes.slot < self.span, step_indices, step_count)
        lags = step_indices[:, None] - concatenate_arrays([stored_indices, new_indices])[:, None]

        slots = concatenate_arrays([jnp.broadcast_to(np.arange(self.span), (batch_size, self.span)), writes.slot])
        is_replaced = (writes.slot[..., None] == slots[:, None]) & (lags > 0)
        removal_indices = add_barrier(jnp.where(is_replaced, step_indices[:, None], step_count).min(1, keepdims=True))
        is_held = (lags > 0) & (lags < writes.step_number[..., None]) & (step_indices[:, None] < removal_indices)

        entries = jax.tree.map(lambda *leaves: concatenate_arrays(leaves, 1), self.entries, writes.entry)
        return entries, jnp.where(is_held, lags, 0)

    def _find_weakest_slot(self) -> Array:
        """Return `[B]` the first unused slot, or else the slot of lowest priority among those that are not recent."""
        priorities = jnp.where(self.lags < self.span // 2, jnp.inf, self.context.priorities)
        return jnp.where(self.context.step_numbers == EMPTY, -jnp.inf, priorities).argmin(-1).astype(jnp.int32)


def _compute_tags(step_number: Array, event_count: Array, percept: Array, last_percept: Array) -> Array:
    """Return `Entry.tags` `[B, 2 * PHASE_COUNT + SALIENCE_SIZE]`."""
    periods = np.array(STEP_PERIODS + EVENT_PERIODS, np.int32)
    counts = jnp.where(np.arange(PHASE_COUNT) < len(STEP_PERIODS), step_number[:, None], event_count[:, None])
    phases = add_barrier(2 * np.pi * (counts % periods) / periods)
    saliences = [_compute_energy(percept), _compute_energy(last_percept), FIRST_STEP_SALIENCE * (step_number == 1)]
    return concatenate_arrays([jnp.cos(phases), jnp.sin(phases), jnp.stack(saliences, -1)])


def _compute_energy(percept: Array) -> Array:
    """Return `[B]` the squared norm, scaled so that standard normal features give mean 0 and variance 1/2."""
    size = percept.shape[-1]
    return jnp.minimum(((percept**2).sum(-1) - size) / (2 * size**0.5), MAX_SALIENCE)
