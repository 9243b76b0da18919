"""Means with 95% confidence intervals, as plain numbers for JSON."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import SupportsFloat

import numpy as np
import scipy  # its submodules load lazily, on first use
from numpy.typing import ArrayLike

from gemjax.runtime.types import JSONObject

UPPER_QUANTILE = 0.975  # of a two-sided 95% interval

type Interval = JSONObject
"""A `mean`, with the `low` and `high` ends of its interval. The ends are None if there is only one sample."""


def compute_ratio(total: SupportsFloat, count: SupportsFloat) -> float | None:
    """Divide a sum by its number of terms.

    Args:
        total: The sum.
        count: The number of terms.

    Returns:
        The mean, or None if `count` is not positive or `total` is not finite.
    """
    if float(count) > 0 and math.isfinite(total):
        return float(total) / float(count)
    return None


def compute_t_interval(
    values: ArrayLike | Sequence[float | None], lowest: float = -math.inf, highest: float = math.inf
) -> Interval | None:
    """Compute a mean with its Student's t interval.

    Args:
        values: Independent samples.
        lowest: The smallest possible value, to which `low` is clipped.
        highest: The largest possible value, to which `high` is clipped.

    Returns:
        The interval, or None if there are no samples or one is missing or not finite.
    """
    samples = np.asarray(values, float)
    if not samples.size or not np.isfinite(samples).all():
        return None
    mean = float(samples.mean())
    sample_count = len(samples)
    if sample_count == 1:
        return {"mean": mean, "low": None, "high": None}
    t_quantile = scipy.special.stdtrit(sample_count - 1, UPPER_QUANTILE)
    margin = float(t_quantile * samples.std(ddof=1) / math.sqrt(sample_count))
    return {"mean": mean, "low": max(mean - margin, lowest), "high": min(mean + margin, highest)}


def compute_clustered_interval(totals: ArrayLike, counts: ArrayLike) -> Interval | None:
    """Compute a mean over trials, with a t interval that treats episodes as the independent samples.

    Args:
        totals: Each episode's sum over its trials.
        counts: Each episode's number of trials. Episodes with none are ignored.

    Returns:
        The interval, or None if there are no trials or a total is not finite.
    """
    has_trials = np.asarray(counts) > 0
    episode_totals = np.asarray(totals, float)[has_trials]
    trial_counts = np.asarray(counts, float)[has_trials]
    if not len(trial_counts):
        return None
    mean = episode_totals.sum() / trial_counts.sum()
    # The delta method: each episode contributes one linearised value of the ratio of the two sums.
    linearised_values = mean + (episode_totals - mean * trial_counts) / trial_counts.mean()
    return compute_t_interval(linearised_values)


def compute_wilson_interval(correct: ArrayLike, trials: ArrayLike) -> Interval | None:
    """Compute a proportion with its Wilson score interval.

    Trials of one episode may be correlated. The number of trials is therefore divided by the design effect: the
    variance between episodes relative to that of independent trials, if that ratio exceeds 1.

    Args:
        correct: Each episode's number of correct trials.
        trials: Each episode's number of trials. It is broadcast against `correct`.

    Returns:
        The interval, or None if there are no trials.
    """
    correct_counts, trial_counts = np.broadcast_arrays(np.asarray(correct, float), np.asarray(trials, float))
    total_count = trial_counts.sum()
    if not total_count:
        return None
    mean = float(correct_counts.sum() / total_count)
    if 0 < mean < 1:
        design_effect = ((correct_counts - mean * trial_counts) ** 2).sum() / (total_count * mean * (1 - mean))
        effective_count = total_count / max(design_effect, 1)
    else:
        # With no variance to estimate the correlation from, each episode counts as one sample.
        effective_count = total_count**2 / (trial_counts**2).sum()
    z_score = statistics.NormalDist().inv_cdf(UPPER_QUANTILE)
    correction = float(z_score**2 / effective_count)
    centre = mean + correction / 2
    margin = math.sqrt(correction * mean * (1 - mean) + correction**2 / 4)
    low = (centre - margin) / (1 + correction)
    high = (centre + margin) / (1 + correction)
    return {"mean": mean, "low": min(max(low, 0.0), mean), "high": max(min(high, 1.0), mean)}


def list_trial_suffixes(counter_names: Iterable[str]) -> list[str]:
    """List the kinds of trial that a task scores.

    Args:
        counter_names: The names of the task's trial counters, such as `trials` and `trials/KIND`.

    Returns:
        The sorted suffixes after `trials`: the empty string for all trials, then `/KIND` for each kind.
    """
    return sorted(name.removeprefix("trials") for name in counter_names if name.startswith("trials"))
