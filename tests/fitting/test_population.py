"""Hierarchical fits to trials whose true distribution is known."""

import numpy as np
import pytest

from gemjax.fitting.data import TrialData
from gemjax.fitting.models import build_reference_models
from gemjax.fitting.population import estimate_population

TRUE_CONCENTRATION = 6


@pytest.fixture(scope="module")
def von_mises_errors():
    return np.random.default_rng(0).vonmises(0, TRUE_CONCENTRATION, 5000)


@pytest.fixture(scope="module")
def von_mises_estimate(von_mises_errors):
    data = TrialData.from_columns({"error": von_mises_errors})
    return estimate_population(build_reference_models(data)["von_mises"], data, chance=0)


@pytest.mark.long
def test_held_out_likelihood_of_random_scores_does_not_exceed_chance():
    rng = np.random.default_rng(0)
    trial_count = 600
    data = TrialData.from_columns(
        {
            "subject": np.arange(trial_count) % 60,
            "set_size": rng.choice([2, 6], trial_count),
            "correct": rng.random(trial_count) < 0.5,
        }
    )
    estimate = estimate_population(build_reference_models(data)["slots"], data, chance=0.5)
    assert estimate.held_out_log_likelihood.sum() / trial_count < -np.log(2) + 0.002


def test_held_out_likelihood_equals_that_of_the_true_model(von_mises_errors, von_mises_estimate):
    log_normaliser = np.log(2 * np.pi * np.i0(TRUE_CONCENTRATION))
    expected = TRUE_CONCENTRATION * np.cos(von_mises_errors).mean() - log_normaliser
    actual = von_mises_estimate.held_out_log_likelihood.sum() / len(von_mises_errors)
    assert actual == pytest.approx(expected, abs=0.005)


def test_interval_contains_the_true_concentration(von_mises_estimate):
    interval = von_mises_estimate.parameters["concentration"]
    assert interval["low"] < TRUE_CONCENTRATION < interval["high"]
