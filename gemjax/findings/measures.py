"""The statistical test of each finding. A test requests trials under its own task settings, and analyses them."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import i0e, i1e
from scipy.stats import linregress, vonmises
from sklearn.linear_model import LogisticRegression

from gemjax.settings.paradigms import RING_POSITION_COUNT
from gemjax.tasks.paradigms.components import wrap_angle

PlayTrialsFn = Callable[..., pd.DataFrame]
"""A function that returns a table with one row for each trial.

Its optional positional argument multiplies the number of episodes. Its keyword arguments are task settings.
"""

MIN_Z_SCORE = 3.0  # the number of standard errors by which an effect must exceed zero
SWAP_TOLERANCE_RADIANS = np.deg2rad(30)
MIN_RESULTANT_LENGTH = 1e-9  # keeps the circular standard deviation finite


@dataclass(frozen=True)
class Measurement:
    """The result of one finding's test on one member.

    Attributes:
        is_replicated: Whether the member meets every criterion of the finding.
        statistics: The measured values, by the names that the output shows.
    """

    is_replicated: bool
    statistics: dict[str, float]


@dataclass(frozen=True)
class EffectEstimate:
    """An estimate with its sampling variance. Subtraction assumes that the operands come from different trials.

    Attributes:
        size: The estimate.
        variance: Its squared standard error.
    """

    size: float
    variance: float

    @classmethod
    def from_samples(cls, values: ArrayLike) -> "EffectEstimate":
        """Estimate a mean.

        Args:
            values: Independent samples. NaNs are ignored.

        Returns:
            Their mean, with its squared standard error.
        """
        samples = pd.Series(values, dtype=float)
        return cls(samples.mean(), samples.sem() ** 2)

    def __sub__(self, other: "EffectEstimate") -> "EffectEstimate":
        return EffectEstimate(self.size - other.size, self.variance + other.variance)

    def is_significantly_positive(self, min_size: float = 0.0) -> bool:
        """Test the effect for both statistical significance and size.

        Args:
            min_size: The smallest estimate that counts as an effect.

        Returns:
            True if `size` exceeds `MIN_Z_SCORE` standard errors and is at least `min_size`.
        """
        return bool(self.size > MIN_Z_SCORE * self.variance**0.5 and self.size >= min_size)


def _is_increasing(*estimates: EffectEstimate, min_step: float = 0.0) -> bool:
    """Return whether each estimate is significantly above the one before it, by at least `min_step`."""
    return all((higher - lower).is_significantly_positive(min_step) for lower, higher in itertools.pairwise(estimates))


def _estimate_accuracy(trials: pd.DataFrame) -> EffectEstimate:
    return EffectEstimate.from_samples(trials.correct)


def measure_capacity(play_trials: PlayTrialsFn) -> Measurement:
    """Test whether accuracy falls with set size while capacity levels off.

    Capacity is Cowan's K, the set size times the hit rate minus the false alarm rate. Accuracy must fall from set size
    2 to 4 to 6. K must be from 2 to 4 at set sizes 4, 6 and 8, and change by less than 0.5 from 6 to 8.

    Args:
        play_trials: The source of change detection trials.

    Returns:
        The result, with the accuracy at set sizes 2, 4 and 6, and K at 6 and 8.
    """
    accuracy = {set_size: _estimate_accuracy(play_trials(set_size=set_size)) for set_size in (2, 4, 6, 8)}
    capacity = {set_size: set_size * (2 * estimate.size - 1) for set_size, estimate in accuracy.items()}
    is_falling = _is_increasing(accuracy[6], accuracy[4], accuracy[2])
    is_in_human_range = all(2 <= capacity[set_size] <= 4 for set_size in (4, 6, 8))
    has_plateau = abs(capacity[8] - capacity[6]) < 0.5
    statistics = {f"accuracy at {set_size}": accuracy[set_size].size for set_size in (2, 4, 6)}
    statistics |= {"K at 6": capacity[6], "K at 8": capacity[8]}
    return Measurement(is_falling and is_in_human_range and has_plateau, statistics)


def measure_error_spread(play_trials: PlayTrialsFn) -> Measurement:
    """Test whether errors widen with set size and have heavier tails than a von Mises distribution.

    The spread must grow at each doubling of the set size from 1 to 8, and more than double in all. The excess kurtosis
    at set size 4 is the mean of `cos(2 error)` minus its expectation under the fitted von Mises, and must reach 0.02.

    Args:
        play_trials: The source of delayed estimation trials.

    Returns:
        The result, with the circular standard deviation at each set size, in degrees, and the excess kurtosis.
    """
    errors = {set_size: _get_answered_errors(play_trials(set_size=set_size)) for set_size in (1, 2, 4, 8)}
    resultant = {set_size: EffectEstimate.from_samples(np.cos(angles)) for set_size, angles in errors.items()}
    statistics = {f"SD at {set_size}": _compute_circular_sd(length.size) for set_size, length in resultant.items()}
    is_widening = _is_increasing(resultant[8], resultant[4], resultant[2], resultant[1])
    has_doubled = statistics["SD at 8"] > 2 * statistics["SD at 1"]

    kappa, _, _ = vonmises.fit(errors[4], floc=0, fscale=1)
    von_mises_second_moment = 1 - 2 * i1e(kappa) / i0e(kappa) / kappa
    excess_kurtosis = EffectEstimate.from_samples(np.cos(2 * errors[4]) - von_mises_second_moment)
    statistics["excess kurtosis at 4"] = excess_kurtosis.size
    has_heavy_tails = excess_kurtosis.is_significantly_positive(min_size=0.02)
    return Measurement(is_widening and has_doubled and has_heavy_tails, statistics)


def _get_answered_errors(trials: pd.DataFrame) -> np.ndarray:
    return trials.error[trials.answered].to_numpy(float)


def _compute_circular_sd(resultant_length: float) -> float:
    """Return the circular standard deviation, in degrees, of errors whose mean cosine is `resultant_length`."""
    return np.rad2deg(np.sqrt(-2 * np.log(np.clip(resultant_length, MIN_RESULTANT_LENGTH, 1))))


def measure_swap_errors(play_trials: PlayTrialsFn) -> Measurement:
    """Test whether reports cluster around non-target items, especially those that were next to the target.

    The swap rate is the proportion of reports within 30 degrees of a non-target's colour, minus the chance level of
    1/6. For adjacent items it must reach 0.02, and exceed the rate for items three or more positions away.

    Args:
        play_trials: The source of delayed estimation trials.

    Returns:
        The result, with both swap rates at set size 4.
    """
    trials = play_trials(set_size=4).query("answered")
    non_target_indices = (1, 2, 3)
    non_target_colours = trials[[f"colours_{index}" for index in non_target_indices]]
    non_target_positions = trials[[f"places_{index}" for index in non_target_indices]].to_numpy()
    reports = (trials.answer + trials.error).to_numpy()
    colour_offsets = wrap_angle(reports[:, None] - non_target_colours).to_numpy()
    chance_rate = SWAP_TOLERANCE_RADIANS / np.pi
    excess_swaps = (abs(colour_offsets) < SWAP_TOLERANCE_RADIANS) - chance_rate
    position_offsets = abs(trials.places_0.to_numpy()[:, None] - non_target_positions)
    ring_distances = np.minimum(position_offsets, RING_POSITION_COUNT - position_offsets)

    near_rate = EffectEstimate.from_samples(excess_swaps[ring_distances == 1])
    far_rate = EffectEstimate.from_samples(excess_swaps[ring_distances >= 3])
    is_replicated = near_rate.is_significantly_positive(min_size=0.02) and _is_increasing(far_rate, near_rate)
    return Measurement(is_replicated, {"beside it": near_rate.size, "far from it": far_rate.size})


def measure_forgetting(play_trials: PlayTrialsFn) -> Measurement:
    """Test whether accuracy falls over three evenly spaced delays, and falls less in the second interval.

    Args:
        play_trials: The source of change detection trials.

    Returns:
        The result, with the accuracy at set size 3 after delays of 1, 32 and 63 steps.
    """
    delays = {"short": 1, "middling": 32, "long": 63}
    accuracy = {name: _estimate_accuracy(play_trials(2, set_size=3, delay=delay)) for name, delay in delays.items()}
    short, medium, long = accuracy.values()
    # The second difference uses `medium` twice, so its variance is not that of two independent subtractions.
    curvature = EffectEstimate(
        size=short.size - 2 * medium.size + long.size, variance=short.variance + 4 * medium.variance + long.variance
    )
    statistics = {f"accuracy, {name} delay": estimate.size for name, estimate in accuracy.items()}
    return Measurement(_is_increasing(long, medium, short) and curvature.is_significantly_positive(), statistics)


def measure_serial_position_effect(play_trials: PlayTrialsFn) -> Measurement:
    """Test for primacy and recency in the hit rate for lists of six items.

    The first item's hit rate must exceed that of the next two by 0.01, and the last item's must exceed the first's.

    Args:
        play_trials: The source of serial recognition trials.

    Returns:
        The result, with the three hit rates.
    """
    trials = play_trials(4, set_size=6, delay=2)
    first = _estimate_accuracy(trials[trials.position.isin([1])])
    middle = _estimate_accuracy(trials[trials.position.isin([2, 3])])
    last = _estimate_accuracy(trials[trials.position.isin([6])])
    has_recency = _is_increasing(first, last)
    has_primacy = _is_increasing(middle, first, min_step=0.01)
    statistics = {"hits, first": first.size, "second and third": middle.size, "last": last.size}
    return Measurement(has_recency and has_primacy, statistics)


def measure_retro_cue_benefit(play_trials: PlayTrialsFn) -> Measurement:
    """Test whether a cue in the delay raises accuracy by 0.02 at set size 6, and by more than at set size 2.

    Args:
        play_trials: The source of retro-cue trials.

    Returns:
        The result, with the gain in accuracy at both set sizes.
    """
    small_set_gain = _estimate_cue_gain(play_trials(4, set_size=2))
    large_set_gain = _estimate_cue_gain(play_trials(4, set_size=6))
    has_benefit = large_set_gain.is_significantly_positive(min_size=0.02)
    statistics = {"gain at 2": small_set_gain.size, "gain at 6": large_set_gain.size}
    return Measurement(has_benefit and _is_increasing(small_set_gain, large_set_gain), statistics)


def _estimate_cue_gain(trials: pd.DataFrame) -> EffectEstimate:
    return _estimate_accuracy(trials[trials.cued]) - _estimate_accuracy(trials[~trials.cued])


def measure_response_time(play_trials: PlayTrialsFn) -> Measurement:
    """Test whether correct responses slow by at least 0.05 steps from set size 1 to 3, and again from 3 to 6.

    Args:
        play_trials: The source of serial recognition trials.

    Returns:
        The result, with the mean response time at each set size, in steps.
    """
    response_times = {}
    for set_size in (1, 3, 6):
        correct_trials = play_trials(set_size=set_size).query("correct")
        response_times[set_size] = EffectEstimate.from_samples(correct_trials.response_time)
    statistics = {f"steps at {set_size}": estimate.size for set_size, estimate in response_times.items()}
    return Measurement(_is_increasing(*response_times.values(), min_step=0.05), statistics)


def measure_change_size_effect(play_trials: PlayTrialsFn) -> Measurement:
    """Test whether the hit rate rises by at least 0.02 from a change of 60 degrees to 120, and again to 180.

    Args:
        play_trials: The source of change detection trials.

    Returns:
        The result, with the hit rate for each size of change, at set size 4.
    """
    hit_rates = {}
    for degrees in (60, 120, 180):
        change_trials = play_trials(2, set_size=4, change=degrees).query("change > 0")
        hit_rates[degrees] = _estimate_accuracy(change_trials)
    statistics = {f"detected at {degrees} degrees": estimate.size for degrees, estimate in hit_rates.items()}
    return Measurement(_is_increasing(*hit_rates.values(), min_step=0.02), statistics)


def measure_proactive_interference(play_trials: PlayTrialsFn) -> Measurement:
    """Test whether earlier trials of an episode increase the error and attract the report.

    The mean absolute error must be at least 1 degree larger in later trials than in the first. Attraction is the mean
    error towards the previous trial's colour, where that was within 90 degrees, and must reach 0.5 degrees.

    Args:
        play_trials: The source of delayed estimation trials, with several in each episode.

    Returns:
        The result, with the added error and the attraction, in degrees.
    """
    trials = play_trials(12, set_size=2)
    previous_answers = trials.groupby("episode").answer.shift()
    trials = trials.assign(previous_offset=wrap_angle(previous_answers - trials.answer)).query("answered")

    absolute_errors = np.rad2deg(trials.error.abs())
    later_error = EffectEstimate.from_samples(absolute_errors[trials.trial > 0])
    first_error = EffectEstimate.from_samples(absolute_errors[trials.trial == 0])
    added_error = later_error - first_error
    similar_trials = trials[trials.previous_offset.abs() < np.pi / 2]
    attraction = EffectEstimate.from_samples(np.rad2deg(similar_trials.error) * np.sign(similar_trials.previous_offset))

    has_interference = added_error.is_significantly_positive(min_size=1)
    has_attraction = attraction.is_significantly_positive(min_size=0.5)
    statistics = {"added error": added_error.size, "attraction": attraction.size}
    return Measurement(has_interference and has_attraction, statistics)


def measure_similarity_interference(play_change_detection: PlayTrialsFn, play_n_back: PlayTrialsFn) -> Measurement:
    """Test whether similar distractors impair memory more than dissimilar ones, and whether n-back has lure errors.

    A distractor is similar within 60 degrees of the item, and dissimilar beyond 120. Similar ones must cost at least
    0.01 more accuracy. In n-back, the false alarm rate must be at least 0.02 higher for lures than for other items.

    Args:
        play_change_detection: The source of change detection trials.
        play_n_back: The source of n-back trials.

    Returns:
        The result, with the cost of similarity and both false alarm rates.
    """
    trials = play_change_detection(8, set_size=3, delay=6, distracted=1)
    offsets = np.rad2deg(trials.distractor_offset.abs())
    similarity_cost = _estimate_accuracy(trials[offsets > 120]) - _estimate_accuracy(trials[offsets < 60])

    non_match_trials = play_n_back().query("answer == 0 and trial > 2")
    false_alarms = non_match_trials.response == 1
    lure_rate = EffectEstimate.from_samples(false_alarms[non_match_trials.lure == 1])
    non_lure_rate = EffectEstimate.from_samples(false_alarms[non_match_trials.lure == 0])

    has_similarity_cost = similarity_cost.is_significantly_positive(min_size=0.01)
    has_lure_errors = _is_increasing(non_lure_rate, lure_rate, min_step=0.02)
    statistics = {
        "harm of likeness": similarity_cost.size,
        "false alarms to lures": lure_rate.size,
        "to others": non_lure_rate.size,
    }
    return Measurement(has_similarity_cost and has_lure_errors, statistics)


def measure_scalar_timing(play_trials: PlayTrialsFn) -> Measurement:
    """Test whether timing error is proportional to the interval.

    A logistic curve is fitted to the responses at each boundary. The bisection point is the interval with 50% "long"
    responses, and the difference limen is half the distance between 25% and 75%. The slope of log limen on log
    bisection point must be from 0.75 to 1.25, and every Weber fraction, limen over point, at least 0.05.

    Args:
        play_trials: The source of temporal bisection trials.

    Returns:
        The result, with the slope and the range of the Weber fractions. If the curves cannot be fitted, the finding
        is not replicated and there are no statistics.
    """
    bisection_points = []
    limens = []
    for _, trials in play_trials().query("answered").groupby("boundary"):
        if trials.response.nunique() < 2:
            return Measurement(is_replicated=False, statistics={})
        curve = LogisticRegression(alpha=1e-4).fit(trials[["interval"]].to_numpy(), trials.response)
        steepness = curve.coef_[0, 0]
        bisection_points.append(-curve.intercept_[0] / steepness)
        limens.append(np.log(3) / steepness)  # log(3) is the logit of 75%
    if len(bisection_points) < 2 or min(*bisection_points, *limens) <= 0:
        return Measurement(is_replicated=False, statistics={})

    slope = linregress(np.log(bisection_points), np.log(limens)).slope
    weber_fractions = np.divide(limens, bisection_points)
    statistics = {
        "log-log slope": slope,
        "least Weber fraction": weber_fractions.min(),
        "greatest": weber_fractions.max(),
    }
    return Measurement(bool(0.75 <= slope <= 1.25 and weber_fractions.min() >= 0.05), statistics)
