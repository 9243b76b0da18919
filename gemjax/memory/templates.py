"""Prediction templates: rules of the form "after these events, expect those", each learned from one surprise."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import override

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gemjax.memory.pool import DEFAULT_TEMPLATE_SETTINGS, Pool, Rules
from gemjax.modules.recurrence import select_by_mask

PoolHierarchy = tuple[Pool, ...]
"""The state of `Templates`: one pool for each level, lowest first."""


class Reading(struct.PyTreeNode):
    """The output of `Templates` on one step.

    Attributes:
        events: A mask `[E]` of the events that were detected on this step.
        surprise: For each detected event, 1 minus its expectation, and 0 for the other events, `[E]`.
        expected: The expectation of each event on the next step, from 0 to 1, `[E]`.
    """

    events: Array
    surprise: Array
    expected: Array


@dataclass(frozen=True)
class Template:
    """One template as a readable rule, which `str` formats as a sentence. `read` returns these.

    Attributes:
        level: The index of the template's level, from 0.
        after: The names of the inputs that it is connected to on each step of its window, oldest first. The steps
            before its earliest connection are omitted.
        expect: The names of the events that it predicts.
        right: The mean overlap between its predictions and the events that followed, from 0 to 1.
        predictions: The number of predictions that it has made.
    """

    level: int
    after: tuple[tuple[str, ...], ...]
    expect: tuple[str, ...]
    right: float
    predictions: int

    @override
    def __str__(self) -> str:
        prefix = f"level {self.level + 1}: " if self.level > 0 else ""
        step_conditions = [" and ".join(names) or "anything" for names in self.after]
        condition = " then ".join(step_conditions)
        prediction = " and ".join(self.expect)
        accuracy = f"right {self.right:.0%} of {self.predictions} times" if self.predictions else "untried"
        return f"{prefix}after {condition}, expect {prediction}; {accuracy}"


@dataclass(frozen=True)
class Templates:
    """A hierarchy of pools of prediction templates, for one stream of events. Use `jax.vmap` for a batch of streams.

    A higher level advances only on causes, and on events that the level below does not predict reliably, so its window
    covers a longer time. Its expectation is used whenever the level below has no reliable prediction.

    Attributes:
        pool: The number of templates in each level.
        window: The number of steps that a template looks back. The default of `agent.templates.window` is lower.
        levels: The number of levels.
        detection: The value above which a signal counts as an event, or a cause counts as present.
        anticipation: The fraction by which full expectation of an event lowers its detection threshold.
        rules: The learning rules and their constants.

    Raises:
        ValueError: If `pool`, `window` or `levels` is below 1.
    """

    pool: int = DEFAULT_TEMPLATE_SETTINGS.pool
    window: int = 3
    levels: int = DEFAULT_TEMPLATE_SETTINGS.levels
    detection: float | Array = DEFAULT_TEMPLATE_SETTINGS.detection
    anticipation: float | Array = DEFAULT_TEMPLATE_SETTINGS.anticipation
    rules: Rules = field(default_factory=Rules)

    def __post_init__(self) -> None:
        for name in ("pool", "window", "levels"):
            value = getattr(self, name)
            if value < 1:
                raise ValueError(f"Templates: {name} must be at least 1, not {value}")

    def empty(self, events: int, causes: int = 0) -> PoolHierarchy:
        """Create the initial state, in which every template is free.

        Args:
            events: The number of events to predict, E.
            causes: The number of extra inputs, which are used for prediction but are not predicted.

        Returns:
            One empty `Pool` for each level.
        """
        input_count = events + causes
        return tuple(Pool.create_empty(self.pool, self.window, input_count, events) for _ in range(self.levels))

    def compute_expectation(self, state: PoolHierarchy) -> Array:
        """Combine the expectations of all levels.

        Args:
            state: The pools after the latest step.

        Returns:
            The expectation of each event on the next step, from 0 to 1, `[E]`.
        """
        expected = state[-1].expected
        for pool in reversed(state[:-1]):
            has_reliable_prediction = pool.sure.any()
            expected = jnp.maximum(pool.expected, expected * ~has_reliable_prediction)
        return expected

    def step(self, state: PoolHierarchy, signals: Array, causes: Array | None = None) -> tuple[PoolHierarchy, Reading]:
        """Detect the events of one step, learn from them, and predict the next step.

        Args:
            state: The pools after the previous step, or the result of `empty`.
            signals: The strength of each event, `[E]`.
            causes: The strength of each cause, as a vector. It is required if `state` was created with causes.

        Returns:
            The next state, and this step's `Reading`.

        Raises:
            ValueError: If the shape of `signals` or of `causes` does not match `state`.
        """
        if causes is None:
            causes = jnp.zeros(0)
        _check_input_shapes(state[0], signals, causes)
        expected = self.compute_expectation(state)
        cause_mask = causes > self.detection
        event_mask = signals > self.detection * (1 - self.anticipation * expected)

        unexplained_mask = event_mask  # the events that no lower level predicted reliably
        next_pools = []
        for level, pool in enumerate(state):
            next_pool = self.rules.step(pool, unexplained_mask, cause_mask)
            if level > 0:
                has_input = unexplained_mask.any() | cause_mask.any()
                next_pool = select_by_mask(has_input, next_pool, pool)
            next_pools.append(next_pool)
            unexplained_mask = unexplained_mask & ~pool.sure

        next_state = tuple(next_pools)
        reading = Reading(
            events=event_mask, surprise=event_mask * (1 - expected), expected=self.compute_expectation(next_state)
        )
        return next_state, reading

    def sequence(
        self, signals: Array, causes: Array | None = None, state: PoolHierarchy | None = None
    ) -> tuple[PoolHierarchy, Reading]:
        """Apply `step` over a sequence.

        Args:
            signals: The strength of each event on each step, `[T, E]`.
            causes: The strength of each cause on each step, `[T, causes]`, or None if there are no causes.
            state: The state before the first step. The default is an empty one.

        Returns:
            The state after the last step, and a `Reading` whose fields are `[T, E]`.
        """

        def run_step(state: PoolHierarchy, inputs: tuple[Array, Array | None]) -> tuple[PoolHierarchy, Reading]:
            return self.step(state, *inputs)

        if not state:
            cause_count = 0 if causes is None else causes.shape[1]
            state = self.empty(signals.shape[1], cause_count)
        return jax.lax.scan(run_step, state, (signals, causes))


def _check_input_shapes(pool: Pool, signals: Array, causes: Array) -> None:
    event_count = pool.outputs.shape[1]
    cause_count = pool.recent.shape[1] - event_count
    expected_shapes = ((event_count,), (cause_count,))
    shapes = (jnp.shape(signals), jnp.shape(causes))
    if shapes != expected_shapes:
        raise ValueError(f"Templates: signals and causes must have the shapes {expected_shapes}, not {shapes}")


def read(state: PoolHierarchy, names: Sequence[str] | None = None) -> list[Template]:
    """List the templates that are in use, as readable rules.

    Args:
        state: The state of `Templates` for one stream.
        names: The names of the events, followed by those of the causes. The default is their indices.

    Returns:
        The templates, in descending order of their number of correct predictions.

    Raises:
        ValueError: If the number of `names` is not the number of events and causes.
    """
    input_count = state[0].recent.shape[1]
    input_names = [str(name) for name in (range(input_count) if names is None else names)]
    if len(input_names) != input_count:
        raise ValueError(f"read: expected {input_count} names, not {len(input_names)}")
    templates = []
    for level, pool in enumerate(jax.device_get(state)):
        for index in np.flatnonzero(pool.outputs.any(-1)).tolist():
            templates.append(_describe_template(pool, index, level, input_names))
    return sorted(templates, key=lambda template: -template.right * template.predictions)


def _describe_template(pool: Pool, index: int, level: int, input_names: Sequence[str]) -> Template:
    """Return the template at `index` of a pool of NumPy arrays."""

    def select_names(mask: Array) -> tuple[str, ...]:
        return tuple(input_names[input_index] for input_index in np.flatnonzero(mask).tolist())

    connection_mask = pool.inputs[index].reshape(pool.recent.shape)[::-1] > 0  # [W, I], oldest step first
    first_connected_step = connection_mask.any(-1).argmax()
    prediction_count = int(pool.shots[index])
    return Template(
        level=level,
        after=tuple(select_names(step_mask) for step_mask in connection_mask[first_connected_step:]),
        expect=select_names(pool.outputs[index] > 0),
        right=float(pool.hits[index]) / max(prediction_count, 1),
        predictions=prediction_count,
    )
