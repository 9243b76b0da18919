"""Which steps the buffer of episodic memory writes and keeps."""

import functools

import jax
import numpy as np
import pytest

from gemjax.memory.episodic_buffer import EVENT_PERIODS, STEP_PERIODS, EpisodicBuffer

SPAN = 8
PERCEPT_SIZE = 3
CUE_STEP = 5


@functools.partial(jax.jit, static_argnames="is_selective")
def add_steps(percepts, is_event=None, is_selective=True):
    """Return the buffer after `percepts` `[T, C]` in one environment, and the writes `[T, ...]`."""

    def add_step(buffer, step):
        percept, step_is_event = step
        return buffer.add_step(percept[None], np.zeros((1, 1)), np.zeros(1), step_is_event[None], is_selective)

    is_event = np.zeros(len(percepts), bool) if is_event is None else is_event
    buffer, writes = jax.lax.scan(add_step, EpisodicBuffer.create_empty(1, SPAN, PERCEPT_SIZE, 1), (percepts, is_event))
    return buffer, jax.tree.map(lambda leaf: leaf[:, 0], writes)


def get_held_steps(buffer):
    return {int(step_number) - 1 for step_number in buffer.context.step_numbers[0] if step_number}


@pytest.fixture(scope="module")
def noise_with_cue():
    percepts = np.random.default_rng(0).standard_normal((3000, PERCEPT_SIZE), np.float32)
    percepts[CUE_STEP, 0] = 10
    return percepts


def test_surprising_cue_outlasts_thousands_of_noisy_steps(noise_with_cue):
    buffer, _ = add_steps(noise_with_cue)
    assert CUE_STEP in get_held_steps(buffer)
    np.testing.assert_array_equal(buffer.salient_content[0, :PERCEPT_SIZE], noise_with_cue[CUE_STEP])


def test_half_of_span_holds_latest_steps_however_unsurprising(noise_with_cue):
    buffer, _ = add_steps(noise_with_cue)
    assert get_held_steps(buffer) >= set(range(3000 - SPAN // 2, 3000))


def test_unselective_buffer_holds_only_latest_steps(noise_with_cue):
    buffer, _ = add_steps(noise_with_cue, is_selective=False)
    assert get_held_steps(buffer) == set(range(3000 - SPAN, 3000))


def test_constant_input_stops_being_written():
    _, writes = add_steps(np.ones((3000, PERCEPT_SIZE), np.float32))
    # The surprise of step t is 3 (7/8)^(2 t), which is above 0.01 for t up to 21.
    np.testing.assert_array_equal(np.flatnonzero(writes.slot < SPAN), np.arange(22))


def test_salient_content_excludes_latest_step():
    buffer, _ = add_steps(np.ones((1, PERCEPT_SIZE), np.float32))
    assert not buffer.salient_content.any()


def test_tags_code_step_number_and_event_count(noise_with_cue):
    is_event = np.arange(3000) % 100 == 0
    _, writes = add_steps(noise_with_cue, is_event)
    step_phases = np.arange(1, 3001)[:, None] / STEP_PERIODS
    phases = 2 * np.pi * np.hstack([step_phases, is_event.cumsum()[:, None] / EVENT_PERIODS])
    np.testing.assert_allclose(writes.entry.tags[:, :-3], np.hstack([np.cos(phases), np.sin(phases)]), atol=1e-5)
