"""The lengths of the trips in a water maze."""

import numpy as np

from gemjax.spatial import trips


def test_first_trip_is_reported_separately_from_later_trips():
    rewards = np.array([[0, 0, 0, 1, 0, 0, 1, 0, 0, 0]])
    assert trips(rewards) == {"first": 4, "later": 4}
