"""Synthetic event streams for testing prediction templates, and two simpler predictors to compare them with."""

from collections.abc import Callable, Sequence
from string import ascii_uppercase

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gemjax.templates import Pool, Templates
from gemjax.timeline import Associations, Timeline

EVENT_NAMES = ascii_uppercase
TRANSITION_LEARNING_RATE = 0.1
ASSOCIATION_CELL_COUNT = 12
ASSOCIATION_RETENTION = 0.995  # a time constant of 200 steps
CONJUNCTION_INPUT_COUNT = 64

type Predictor = Callable[[Array], Array]
"""Maps events `[T, E]` to how strongly each event is expected on the next step `[T, E]`."""


def encode_text(text: Sequence[str]) -> np.ndarray:
    """Return a text as one-hot events `[T, E]`.

    Args:
        text: Letters of `EVENT_NAMES`, one for each step.
    """
    return np.eye(len(EVENT_NAMES), dtype=np.float32)[[EVENT_NAMES.index(letter) for letter in text]]


def sample_text(rng: np.random.Generator, words: Sequence[str], word_count: int) -> str:
    """Return a concatenation of uniformly sampled words.

    Args:
        rng: The random generator.
        words: The vocabulary. A string is a vocabulary of single letters.
        word_count: The number of words to sample.
    """
    return "".join(rng.choice(list(words), word_count))


def predict_with_transition_table(events: Array) -> Array:
    """Return the predictions `[T, E]` of a table of first-order transition rates.

    The table is an exponential moving average, so it can follow a change in the stream.

    Args:
        events: The stream `[T, E]`.
    """

    def update_table(carry: tuple[Array, Array], event: Array) -> tuple[tuple[Array, Array], Array]:
        rates, previous_event = carry
        rates += TRANSITION_LEARNING_RATE * previous_event[:, None] * (event - rates)
        return (rates, event), event @ rates

    event_count = events.shape[1]
    initial_carry = (jnp.zeros((event_count, event_count)), jnp.zeros_like(events[0]))
    _, predictions = jax.lax.scan(update_table, initial_carry, events)
    return predictions


def predict_with_associations(events: Array) -> Array:
    """Return the predictions `[T, E]` of the timeline's associations, which reach back 16 steps.

    Each event's prediction is divided by that event's frequency.

    Args:
        events: The stream `[T, E]`.
    """
    timeline = Timeline(cells=ASSOCIATION_CELL_COUNT, order=8, tau_max=16.0)

    def update_associations(
        carry: tuple[Array, Associations], event: Array
    ) -> tuple[tuple[Array, Associations], Array]:
        state, associations = carry
        state = timeline.step(state, event)
        associations = associations.learn(event, timeline.time_cells(state), ASSOCIATION_RETENTION)
        expected = associations.per_event().predict(timeline.time_cells(timeline.advance(state)))
        return (state, associations), expected / jnp.maximum(associations.exposure, 1)

    event_shape = events.shape[1:]
    initial_carry = (timeline.empty(event_shape), Associations.empty(event_shape, ASSOCIATION_CELL_COUNT))
    _, predictions = jax.lax.scan(update_associations, initial_carry, events)
    return predictions


def create_template_predictor(templates: Templates) -> Predictor:
    """Return a predictor that starts each stream with an empty pool of templates.

    Args:
        templates: The pool's settings.
    """

    def predict_events(events: Array) -> Array:
        _, reading = templates.sequence(events)
        return reading.expected

    return predict_events


def compute_hits(predictor: Predictor, texts: Sequence[str]) -> np.ndarray:
    """Return a mask `[texts, T]` of the letters that were expected more strongly than every other letter.

    Args:
        predictor: The predictor, which starts afresh on each text.
        texts: Texts of equal length.
    """
    events = np.stack([encode_text(text) for text in texts])
    expected = np.roll(jax.jit(jax.vmap(predictor))(events), 1, 1)
    actual_strength = (expected * events).sum(-1)
    best_other_strength = np.where(events > 0, -np.inf, expected).max(-1)
    return actual_strength > best_other_strength


def count_shared_connections(pool: Pool) -> Array:
    """Return the number of inputs that are connected to more than one of the templates that are firing.

    Args:
        pool: The state of one level of templates.
    """
    is_active_connection = (pool.inputs > 0) & pool.is_firing[:, None]
    return (is_active_connection.sum(0) > 1).sum()


def sample_conjunction_stream(
    rng: np.random.Generator, step_count: int = 2000
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sample a stream in which an outcome follows the conjunction of three inputs among 64.

    Each input is active on 15% of steps, and the three are also activated together on 10% of steps.

    Args:
        rng: The random generator.
        step_count: The length of the stream, T.

    Returns:
        The outcome `[T, 1]`, the inputs `[T, 64]`, and the indices of the three relevant inputs.
    """
    relevant_indices = rng.choice(CONJUNCTION_INPUT_COUNT, 3, replace=False)
    inputs = rng.random((step_count, CONJUNCTION_INPUT_COUNT)) < 0.15
    inputs[:, relevant_indices] |= rng.random((step_count, 1)) < 0.1
    outcome = np.append(False, inputs[:-1, relevant_indices].all(1))
    return outcome[:, None].astype(np.float32), inputs.astype(np.float32), relevant_indices
