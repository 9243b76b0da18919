"""Hebbian associations, learned from a sequence in which event 0 is followed by events 1 and 2."""

import jax
import numpy as np
import pytest

from gemjax.timeline import Associations, Timeline

TIMELINE = Timeline(cells=50, order=8, tau_min=4, tau_max=100)
EVENT_STEPS = [0, 10, 30]
EVENTS = np.eye(40, dtype=np.float32)[:, EVENT_STEPS]  # [T, E]
REPEAT_COUNT = 2


@pytest.fixture(scope="module")
def time_cells():
    _, time_cells = jax.jit(TIMELINE.sequence)(EVENTS)
    return np.asarray(time_cells)


@pytest.fixture(scope="module")
def associations(time_cells):
    """The associations after `REPEAT_COUNT` presentations of the sequence."""
    learn_step = jax.jit(Associations.learn)
    associations = Associations.empty(EVENTS.shape[1:], TIMELINE.cells)
    for _ in range(REPEAT_COUNT):
        for step_events, step_cells in zip(EVENTS, time_cells, strict=True):
            associations = learn_step(associations, step_events, step_cells)
    return jax.device_get(associations)


def test_weights_are_sum_of_outer_products(associations, time_cells):
    expected = REPEAT_COUNT * np.einsum("ti,tjn->ijn", EVENTS, time_cells)
    np.testing.assert_allclose(associations.weights, expected, atol=1e-6)


def test_per_event_divides_weights_by_event_count(associations):
    np.testing.assert_allclose(associations.per_event().weights, associations.weights / REPEAT_COUNT)


def test_future_excludes_cue_event(associations):
    assert not associations.future(EVENTS[0])[0].any()


def test_future_peaks_at_lag_of_each_later_event(associations):
    peak_indices = associations.future(EVENTS[0])[1:].argmax(-1)
    np.testing.assert_allclose(np.asarray(TIMELINE.tau)[peak_indices], EVENT_STEPS[1:], rtol=0.15)


def test_prediction_peaks_on_step_of_event(associations, time_cells):
    predictions = associations.predict(time_cells)
    assert abs(predictions[:, 1].argmax() - EVENT_STEPS[1]) <= 2
