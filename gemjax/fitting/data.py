"""Subjects' trials, stored as the count of each outcome in each condition."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gemjax.fitting.summary import ReadSummary
from gemjax.runtime.errors import InputError

FOLD_COUNT = 5
MIN_TRIALS = 20
MAX_SUBJECTS = 2000
MAX_DELAYS = 16

ERROR_BIN_DEGREES = 2
ERROR_BIN_ANGLES = np.deg2rad(np.arange(0, 181, ERROR_BIN_DEGREES))
"""The values, in radians, that an absolute angular error is rounded to."""
_IS_EDGE_BIN = np.isin(ERROR_BIN_ANGLES, ERROR_BIN_ANGLES[[0, -1]])
ERROR_BIN_WIDTHS = 2 * ERROR_BIN_ANGLES[1] * np.where(_IS_EDGE_BIN, 0.5, 1)
"""The arc, in radians, that each bin covers. It includes errors of both signs, so the widths sum to 2 pi."""


@dataclass(frozen=True)
class TrialData:
    """The outcome counts of each subject in each condition, split into cross-validation folds.

    For accuracy data, outcome 0 is incorrect and outcome 1 is correct. For circular data, an outcome is an index into
    `ERROR_BIN_ANGLES`.

    Attributes:
        subject_names: The subjects' labels, in the order of the subject axis.
        conditions: One row for each condition that occurs, with the columns `set_size` and `delay` if they are known.
        counts_by_fold: Trial counts, `[FOLD_COUNT, subjects, conditions, outcomes]`.
        read_summary: How the trials were read from their files.
    """

    subject_names: list[str]
    conditions: pd.DataFrame
    counts_by_fold: np.ndarray
    read_summary: ReadSummary

    @property
    def counts(self) -> np.ndarray:
        """The trial counts summed over folds, `[subjects, conditions, outcomes]`."""
        return self.counts_by_fold.sum(axis=0)

    @property
    def is_circular(self) -> bool:
        """Whether the outcomes are angular errors."""
        return self.counts_by_fold.shape[-1] == len(ERROR_BIN_ANGLES)

    @property
    def skipped_count(self) -> int:
        """The number of rows with a missing value."""
        return self.read_summary.missing_count

    @property
    def filtered_count(self) -> int:
        """The number of rows that `where` excluded."""
        return self.read_summary.filtered_count

    @property
    def outcome_scores(self) -> np.ndarray:
        """The score of each outcome: 0 and 1 for accuracy data, or the absolute error in degrees."""
        return np.rad2deg(ERROR_BIN_ANGLES) if self.is_circular else np.arange(2)

    @property
    def mean_score(self) -> float:
        """The fraction of correct trials, or the mean absolute error in degrees."""
        return float(np.average(self.outcome_scores, weights=self.counts.sum(axis=(0, 1))))

    @property
    def varied_conditions(self) -> list[str]:
        """The names of the columns of `conditions` that have more than one value."""
        return [name for name in self.conditions if self.conditions[name].nunique() > 1]

    @classmethod
    def from_columns(cls, columns: Mapping[str, ArrayLike], summary: ReadSummary | None = None) -> Self:
        """Count trials by fold, subject, condition and outcome.

        The result does not depend on the order of the trials. More than `MAX_DELAYS` distinct delays are grouped by
        quantile, and each delay is replaced with its group's mean.

        Args:
            columns: Either `correct` or `error` (in radians), and any of `subject`, `set_size` and `delay`. Each has
                one value per trial, or a scalar for all trials.
            summary: How the trials were read, if they came from files.

        Returns:
            The counted trials.

        Raises:
            InputError: If there are fewer than `MIN_TRIALS` trials or more than `MAX_SUBJECTS` subjects.
        """
        summary = summary or ReadSummary()
        trials = pd.DataFrame({"subject": "all", **columns})
        _check_trial_count(len(trials), summary)
        subject_indices, subject_names = pd.factorize(trials.subject, sort=True)
        if len(subject_names) > MAX_SUBJECTS:
            raise InputError(
                f"{summary.input_name}: {len(subject_names):,} subjects, and the limit is {MAX_SUBJECTS:,}."
            )

        if "delay" in trials and trials.delay.nunique() > MAX_DELAYS:
            delay_groups = np.ceil(trials.delay.rank(pct=True) * MAX_DELAYS)
            trials["delay"] = trials.delay.groupby(delay_groups).transform("mean")
        condition_names = [name for name in ("set_size", "delay") if name in trials]
        trial_conditions = trials[condition_names].to_numpy(float)
        condition_values, condition_indices = np.unique(trial_conditions, axis=0, return_inverse=True)

        if "correct" in trials:
            outcomes = np.asarray(trials.correct, np.int32)
            outcome_count = 2
        else:
            outcomes = compute_error_bins(trials.error.to_numpy())
            outcome_count = len(ERROR_BIN_ANGLES)

        fold_indices = _assign_folds(subject_indices, condition_indices, outcomes)
        counts_by_fold = np.zeros((FOLD_COUNT, len(subject_names), len(condition_values), outcome_count))
        np.add.at(counts_by_fold, (fold_indices, subject_indices, condition_indices, outcomes), 1)
        return cls(
            subject_names=[str(name) for name in subject_names],
            conditions=pd.DataFrame(condition_values, columns=condition_names),
            counts_by_fold=counts_by_fold,
            read_summary=summary,
        )


def compute_error_bins(radians: np.ndarray) -> np.ndarray:
    """Wrap angular errors to the circle, and round their absolute values to bins.

    Args:
        radians: Signed errors, of any shape.

    Returns:
        Indices into `ERROR_BIN_ANGLES`, of the same shape.
    """
    wrapped_errors = np.angle(np.exp(1j * radians.astype(float)))
    degrees = np.rad2deg(np.abs(wrapped_errors))
    # Round to 0.1 degrees first, so that an error on a bin edge gets the same bin in whichever unit it was saved.
    return np.round(np.round(degrees, 1) / ERROR_BIN_DEGREES).astype(int)


def _check_trial_count(trial_count: int, summary: ReadSummary) -> None:
    if trial_count >= MIN_TRIALS:
        return
    message = f"{summary.input_name}: a fit needs at least {MIN_TRIALS} trials. It has {trial_count}"
    if summary.missing_count:
        message += f", after skipping {summary.missing_count:,} with a missing value"
    raise InputError(f"{message}.")


def _assign_folds(subject_indices: np.ndarray, condition_indices: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Return each trial's fold index. A subject's trials in one condition are divided evenly among the folds."""
    # Sort before shuffling, so that the counts in each fold do not depend on the order of the input rows.
    order = np.lexsort((outcomes, condition_indices, subject_indices))
    order = np.random.default_rng(0).permutation(order)
    order = order[np.lexsort((condition_indices[order], subject_indices[order]))]
    fold_indices = np.empty_like(order)
    fold_indices[order] = np.arange(len(order)) % FOLD_COUNT
    return fold_indices
