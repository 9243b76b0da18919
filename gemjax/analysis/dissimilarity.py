"""Representational dissimilarity matrices of a recording, as rsatoolbox objects."""

import logging
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from gemjax.analysis.behaviour import get_scalar_label, require_variables
from gemjax.runtime.errors import InputError, create_unknown_choice_error
from gemjax.runtime.imports import import_optional_module

if TYPE_CHECKING:
    from rsatoolbox.rdm import RDMs

log = logging.getLogger("gemjax")
MAX_CONDITIONS = 1000
FOLD_COUNT = 2
CROSS_VALIDATED_METHODS = ("crossnobis", "poisson_cv")


def dissimilarities(
    data: xr.Dataset, layer: str, by: str, phase: str | None = None, bins: int | None = None, method: str = "euclidean"
) -> "RDMs":
    """Compute the dissimilarity of a layer's activity between each pair of conditions. Requires the extra `rsa`.

    Args:
        data: A recording from `gemjax.record`.
        layer: The name of the layer.
        by: The name of the scalar label whose values are the conditions.
        phase: The phase over which each trial's activity is averaged. The default is the whole trial.
        bins: The number of equal ranges into which to divide a continuous label.
        method: A method of `rsatoolbox.rdm.calc_rdm`. The cross-validated methods use the even and the odd episodes
            as two folds, and give NaN for a condition that is missing from either fold.

    Returns:
        An `rsatoolbox.rdm.RDMs` with one matrix.

    Raises:
        InputError: A name is unknown, there are too few trials or conditions, or there are too many conditions.
    """
    rsatoolbox = import_optional_module("rsatoolbox", "rsa", "a dissimilarity matrix")
    data = require_variables(data, layer, by)
    patterns, conditions, episode_indices = _compute_trial_patterns(data, layer, by, phase)
    if bins is not None:
        conditions = pd.IntervalIndex(pd.cut(conditions, bins)).mid.to_numpy()
    distinct_conditions = np.unique(conditions)
    condition_count = len(distinct_conditions)
    if not 2 <= condition_count <= min(MAX_CONDITIONS, len(conditions) / 2):
        raise InputError(
            f"by: {by!r} has {condition_count:,} values in {len(conditions):,} trials. "
            "Record more episodes, or divide a continuous label into ranges with bins."
        )

    folds = episode_indices % FOLD_COUNT
    is_usable = np.ones(condition_count, bool)
    if _is_cross_validated(method):
        is_usable = _find_conditions_in_all_folds(conditions, folds, by)
    is_selected = np.isin(conditions, distinct_conditions[is_usable])
    trial_descriptors = {by: conditions[is_selected], "fold": folds[is_selected]}
    dataset = rsatoolbox.data.Dataset(patterns[is_selected], {"layer": layer}, trial_descriptors)
    rdms = rsatoolbox.rdm.calc_rdm(dataset, method, by, cv_descriptor="fold")
    if is_usable.all():
        return rdms

    # Add rows and columns of NaN for the conditions that were excluded.
    matrix = np.where(np.eye(condition_count), 0, np.nan)
    matrix[np.ix_(is_usable, is_usable)] = rdms.get_matrices()[0]
    upper_triangle = matrix[np.triu_indices(condition_count, 1)]
    return rsatoolbox.rdm.RDMs(
        upper_triangle[None],
        dissimilarity_measure=rdms.dissimilarity_measure,
        descriptors=rdms.descriptors,
        rdm_descriptors=rdms.rdm_descriptors,
        pattern_descriptors={by: list(distinct_conditions)},
    )


def _compute_trial_patterns(
    data: xr.Dataset, layer: str, by: str, phase: str | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean activity `[trials, units]`, label and episode of each labelled trial with a step in `phase`."""
    phase_names = data.attrs["phases"].split()
    if phase is not None and phase not in phase_names:
        raise create_unknown_choice_error("phase", phase, phase_names or ["none"])
    is_trial_end = data.trial_end.values
    labels = get_scalar_label(data, by)[is_trial_end]
    trial_indices = is_trial_end.cumsum().reshape(is_trial_end.shape) - is_trial_end

    is_in_finished_trial = is_trial_end[:, ::-1].cumsum(1)[:, ::-1] > 0
    has_label = np.isin(trial_indices, np.flatnonzero(pd.notna(labels)))
    is_counted = data.live.values & is_in_finished_trial & has_label
    if phase is not None:
        is_counted &= data.phase.values == phase_names.index(phase)
    if not is_counted.any():
        phase_clause = "" if phase is None else f" and a step in phase {phase!r}"
        raise InputError(f"by: the recording has no finished trial with a value of {by!r}{phase_clause}.")

    activity = data[layer].values[is_counted].reshape(is_counted.sum(), -1)
    patterns = pd.DataFrame(activity).groupby(trial_indices[is_counted]).mean()
    episode_indices = np.nonzero(is_trial_end)[0]
    return patterns.to_numpy(float), labels[patterns.index], episode_indices[patterns.index]


def _is_cross_validated(method: object) -> bool:
    """Return whether `method`, which is a name or an rsatoolbox measure object, needs folds."""
    return getattr(method, "name", method) in CROSS_VALIDATED_METHODS


def _find_conditions_in_all_folds(conditions: np.ndarray, folds: np.ndarray, by: str) -> np.ndarray:
    """Return a mask over the sorted distinct `conditions`. rsatoolbox pairs the folds' conditions by position."""
    fold_counts = pd.Series(folds).groupby(conditions).nunique()
    is_complete = fold_counts.to_numpy() == FOLD_COUNT
    if is_complete.sum() < 2:
        raise InputError(
            f"by: cross-validation needs two values of {by!r} that occur in both even and odd episodes, "
            f"and the recording has {is_complete.sum()}. Record more episodes."
        )
    if not is_complete.all():
        message = "%s values %s occur in only one fold, so their dissimilarities are NaN. Record more episodes."
        log.warning(message, by, fold_counts.index[~is_complete].tolist())
    return is_complete
