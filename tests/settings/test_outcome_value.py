"""The value of outcomes under drives and effort."""

import numpy as np

from gemjax.motivation import worth

CASE_COUNT = 2000


def sample_cases():
    """Return positive outcomes, drives that are all zero in 30% of cases, and a lower and a higher effort."""
    rng = np.random.default_rng(0)
    outcomes = rng.exponential(size=(CASE_COUNT, 4))
    drives = rng.random((CASE_COUNT, 4)) * (rng.random((CASE_COUNT, 1)) < 0.7)
    low_effort, high_effort = np.sort(10 ** rng.uniform(-3, 9, (2, CASE_COUNT)), axis=0)
    return outcomes, drives, low_effort, high_effort


def test_defaults_give_published_values():
    np.testing.assert_allclose(worth(outcomes=np.eye(2), drives=np.array([1.0, 0]), effort=5), [2 / 3, 1 / 3])


def test_effort_reduces_value_but_keeps_it_positive():
    outcomes, drives, low_effort, high_effort = sample_cases()
    discounts = np.linspace(0.01, 5, CASE_COUNT)
    low_effort_values = worth(outcomes, drives, low_effort, discount=discounts)
    high_effort_values = worth(outcomes, drives, high_effort, discount=discounts)
    assert (high_effort_values < low_effort_values).all()
    assert (high_effort_values > 0).all()


def test_outcome_has_positive_value_without_drive():
    outcomes, drives, effort, _ = sample_cases()
    assert (worth(outcomes, np.zeros_like(drives), effort) > 0).all()
