"""The timeline and its associations have forward-mode and second derivatives, in float64."""

import numpy as np
import pytest
from derivative_checks import assert_derivatives_match_differences

from gemjax.timeline import Associations, Timeline


@pytest.mark.long
def test_prediction_derivatives_equal_finite_differences():
    def predict_events(events, tau_max):
        timeline = Timeline(cells=3, order=2, tau_min=1.0, tau_max=tau_max)
        state, time_cells = timeline.sequence(events)
        associations = Associations.empty((2,), 3).learn(events[-1], time_cells[-1])
        next_state = timeline.step(state, events[0])
        return associations.predict(timeline.time_cells(next_state))

    assert_derivatives_match_differences(predict_events, np.random.default_rng(0).normal(size=(35, 2)), np.array(9.0))
