"""Dissimilarity matrices of recordings in which a condition or a phase has few trials."""

import numpy as np
import pytest
from synthetic_recordings import build_trial_recording

import gemjax
from gemjax import study


@pytest.mark.parametrize("rare_values", [[3], [3, 6]], ids=["unequal_folds", "equal_folds"])
def test_cross_validated_distance_is_nan_only_for_condition_missing_from_fold(rare_values):
    data = build_trial_recording([1, 1, 2, 2, 5, 5] * 2 + rare_values)
    rdms = study.dissimilarities(data, "code", "condition", method="crossnobis")
    values = np.array(sorted([1, 2, 5, *rare_values]), float)
    assert list(rdms.pattern_descriptors["condition"]) == values.tolist()
    values[np.isin(values, rare_values)] = np.nan
    expected = np.subtract.outer(values, values) ** 2
    np.fill_diagonal(expected, 0)
    np.testing.assert_allclose(rdms.get_matrices()[0], expected)


def test_condition_missing_from_fold_is_logged(logged_warnings):
    study.dissimilarities(build_trial_recording([1, 1, 2, 2, 1, 1, 3]), "code", "condition", method="poisson_cv")
    assert "[3.0] occur in only one fold" in logged_warnings[0]


def test_euclidean_distance_includes_condition_with_one_trial():
    rdms = study.dissimilarities(build_trial_recording([1, 1, 2, 2, 1, 1, 4]), "code", "condition")
    assert rdms.dissimilarities.tolist() == [[1, 9, 4]]


def test_trials_without_label_are_omitted_from_distances():
    rdms = study.dissimilarities(build_trial_recording([1, 1, 3, 3, np.nan, np.nan]), "code", "condition")
    assert rdms.dissimilarities.tolist() == [[4]]


def test_cross_validation_without_shared_conditions_is_rejected():
    with pytest.raises(gemjax.InputError, match="both even and odd episodes"):
        study.dissimilarities(build_trial_recording([1, 2] * 4), "code", "condition", method="crossnobis")


def test_distances_in_phase_without_steps_are_rejected():
    with pytest.raises(gemjax.InputError, match="phase 'delay'"):
        study.dissimilarities(build_trial_recording([1, 2] * 4), "code", "condition", phase="delay")
