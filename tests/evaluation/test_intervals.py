"""95% confidence intervals contain the true value about 95% of the time."""

import numpy as np
import pytest
from scipy.stats import binom

from gemjax.evaluation.intervals import compute_t_interval, compute_wilson_interval

EXPERIMENT_COUNT = 1500
RATES_AND_EPISODE_COUNTS = [(0.5, 100), (0.9, 200), (0.99, 2000)]


def compute_coverage(intervals, true_value, weights=None):
    return np.average([interval["low"] <= true_value <= interval["high"] for interval in intervals], weights=weights)


@pytest.mark.parametrize(("rate", "episode_count"), RATES_AND_EPISODE_COUNTS)
def test_wilson_interval_covers_rate_of_independent_trials(rate, episode_count):
    correct_counts = np.arange(episode_count + 1)
    intervals = [compute_wilson_interval(np.arange(episode_count) < count, 1) for count in correct_counts]
    probabilities = binom.pmf(correct_counts, episode_count, rate)
    assert 0.93 < compute_coverage(intervals, rate, probabilities) < 0.97


@pytest.mark.parametrize(("rate", "episode_count"), RATES_AND_EPISODE_COUNTS)
def test_wilson_interval_covers_rate_when_episodes_differ_in_difficulty(rate, episode_count):
    rng = np.random.default_rng(0)
    episode_rates = rng.beta(2 * rate, 2 * (1 - rate), (EXPERIMENT_COUNT, episode_count))
    intervals = [compute_wilson_interval(correct_counts, 20) for correct_counts in rng.binomial(20, episode_rates)]
    assert 0.92 < compute_coverage(intervals, rate) < 0.97


def test_wilson_interval_of_a_perfect_score_counts_each_episode_once():
    assert compute_wilson_interval(np.full(40, 10), 10) == pytest.approx(compute_wilson_interval(np.ones(40), 1))


@pytest.mark.parametrize("mean", [0.5, 0.9, 0.99])
def test_t_interval_covers_mean_of_five_samples(mean):
    experiments = np.random.default_rng(0).normal(mean, 0.003, (EXPERIMENT_COUNT, 5))
    assert 0.93 < compute_coverage(map(compute_t_interval, experiments), mean) < 0.97
