"""Fitting forgetting curves to simulated subjects whose model and parameters are known."""

import numpy as np
import pytest
import xarray as xr
from trial_tables import DELAY_TRIALS, format_delay_trials

from gemjax import study

SUBJECT_COUNT = 12
TRIAL_COUNT = 60_000
TRUE_PARAMETERS = {"tau": 5, "lapse": 0.2}


def compute_diffusion_accuracy(noise, steps):
    return 0.5 + 0.5 / np.sqrt(1 + noise**2 * (steps + 2) / 4)


def compute_diffusion_retention(delay, subject_factor):
    return 2 * compute_diffusion_accuracy(0.8 * subject_factor, 2 * delay) - 1


def compute_exponential_retention(delay, subject_factor):
    return (1 - TRUE_PARAMETERS["lapse"]) * np.exp(-delay / TRUE_PARAMETERS["tau"] / subject_factor)


def fit_simulated_subjects(compute_retention, chance):
    """Return the fit of diffusion curves, as the model `gem`, to subjects who forget as `compute_retention` does."""
    noise_levels = np.linspace(0, 4, 41)
    steps = np.array([0, 1, 2, 4, 8, 16, 32, 64, 128])
    accuracy = compute_diffusion_accuracy(noise_levels[:, None], steps)
    curves = xr.DataArray(accuracy, [("noise", noise_levels), ("delay", steps)])

    rng = np.random.default_rng(0)
    delays = rng.choice([0.1, 1, 3, 8, 20], TRIAL_COUNT)
    subjects = np.arange(TRIAL_COUNT) % SUBJECT_COUNT
    subject_factors = np.exp(0.3 * np.linspace(-1.5, 1.5, SUBJECT_COUNT))
    retention = compute_retention(delays, subject_factors[subjects])
    is_correct = rng.random(TRIAL_COUNT) < chance + (1 - chance) * retention
    return study.fit_forgetting(curves, delays, is_correct, chance, subjects)


@pytest.fixture(scope="module", params=[1 / 2, 1 / 3], ids=["two_choices", "three_choices"])
def chance(request):
    return request.param


@pytest.fixture(scope="module")
def exponential_fit(chance):
    return fit_simulated_subjects(compute_exponential_retention, chance)


def test_fit_counts_subjects_and_trials(exponential_fit):
    result = exponential_fit.to_dict()
    assert result["subjects"] == SUBJECT_COUNT
    assert result["trials"] == TRIAL_COUNT


def test_exponential_model_is_selected_for_exponential_forgetting(exponential_fit):
    assert exponential_fit.best == "exponential"
    assert exponential_fit.to_dict()["models"]["exponential"]["against_gem"]["low"] > 0


@pytest.mark.long
def test_given_curves_are_selected_for_trials_that_follow_them(chance):
    assert fit_simulated_subjects(compute_diffusion_retention, chance).best == "gem"


@pytest.mark.parametrize(("name", "true_value"), TRUE_PARAMETERS.items())
def test_narrow_interval_contains_the_true_parameter(exponential_fit, name, true_value):
    interval = exponential_fit.models["exponential"].parameters[name]
    assert 0.7 * true_value < interval["low"] < true_value
    assert true_value < interval["high"] < 1.4 * true_value


def test_subject_parameters_correlate_with_the_true_values(exponential_fit):
    log_taus = np.log(exponential_fit.models["exponential"].subject_parameters["tau"])
    assert np.corrcoef(log_taus, range(SUBJECT_COUNT))[0, 1] > 0.9


def test_text_of_fit_names_the_reference_model(exponential_fit):
    assert "exponential" in str(exponential_fit)


def test_figure_of_fit_shows_accuracy(exponential_fit):
    assert study.plot_fit(exponential_fit).axes[0].get_ylabel() == "accuracy"


def test_read_trials_returns_delays_and_scores_of_complete_rows(write_file):
    delays, scores = study.read_trials(write_file(format_delay_trials() + "1,2,NA\n2,,1\n2,2,nan\n"))
    assert list(zip(delays, scores, strict=True)) == [(delay, score) for _, delay, score in DELAY_TRIALS]
