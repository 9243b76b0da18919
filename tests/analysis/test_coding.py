"""Analyses of neural coding find the code in a synthetic recording, and find none in noise."""

import jax
import numpy as np
import pytest
from synthetic_recordings import EPISODE_COUNT, RECORDING_SHAPE, STEP_COUNT, build_recording, build_trial_recording

import gemjax
from gemjax import spatial, study


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def decoding_scores():
    """The scores of a layer that encodes the first of the sample's two features, on steps 4 to 7."""
    rng = np.random.default_rng(0)
    sample = rng.normal(size=(EPISODE_COUNT, 2))
    layer = rng.normal(size=(*RECORDING_SHAPE, 30))
    layer[:, 4:8] += sample[:, :1, None] * rng.normal(size=30)
    data = build_recording(layer=layer).assign(sample=(("episode", "sample_unit"), sample))
    return study.decode(data, "layer")


def test_encoded_feature_is_decoded(decoding_scores):
    assert decoding_scores.r2[4:8, 0].min() > 0.9


@pytest.mark.parametrize("selection", [np.s_[:4], np.s_[8:], np.s_[:, 1]], ids=["before", "after", "other_feature"])
def test_nothing_is_decoded_where_nothing_is_encoded(decoding_scores, selection):
    assert decoding_scores.r2[selection].max() < 0.02


def test_shuffled_targets_are_not_decoded(decoding_scores):
    assert decoding_scores.shuffled.max() < 0.02


def test_noise_has_no_time_cells(rng):
    data = build_recording(layer=rng.normal(size=(*RECORDING_SHAPE, 40)))
    assert len(study.time_cells(data, "layer")) == 0


def test_time_cells_are_found_and_sorted_by_peak(rng):
    peak_times = rng.permutation(STEP_COUNT)
    layer = rng.normal(size=(*RECORDING_SHAPE, 40))
    layer[..., :STEP_COUNT] += 2 * np.exp(-((np.arange(STEP_COUNT)[:, None] - peak_times) ** 2) / 2)

    cells = study.time_cells(build_recording(layer=layer), "layer")

    assert cells.unit.values.tolist() == np.argsort(peak_times).tolist()
    assert cells.argmax("time").values.tolist() == list(range(STEP_COUNT))


def test_time_cells_with_too_few_episodes_are_rejected():
    with pytest.raises(gemjax.InputError, match="5 episodes are too few"):
        study.time_cells(build_trial_recording([1] * 5), "code")


def test_time_cells_omit_times_that_no_displayed_episode_reaches():
    data = build_trial_recording([1] * 40, step_count=4)
    data.live.values[1::2, 3] = False
    cells = study.time_cells(data.assign(code=(data.code * np.arange(4)).where(data.live)), "code")
    np.testing.assert_allclose(cells, [[0, 0.5, 1]])


def test_plot_of_no_time_cells_is_rejected():
    with pytest.raises(gemjax.InputError, match="no unit"):
        study.plot_time_cells(study.time_cells(build_trial_recording([1] * 40), "code"))


def compute_location_map(gaze, active_slots):
    data = build_recording(phase=np.zeros(RECORDING_SHAPE, int), gaze=gaze, place_code=np.eye(4)[active_slots])
    return study.location_map(data)


def test_location_map_recovers_the_slot_of_each_view(rng):
    gaze = rng.integers(0, 2, (*RECORDING_SHAPE, 2))
    table = compute_location_map(gaze, active_slots=gaze @ [2, 1])
    np.testing.assert_array_equal(table, np.eye(4))
    assert table.attrs["bits"] > 1.99
    assert table.attrs["shuffled"] < 0.01


def test_random_place_code_has_no_information(rng):
    gaze = rng.integers(0, 2, (*RECORDING_SHAPE, 2))
    table = compute_location_map(gaze, active_slots=rng.integers(0, 4, RECORDING_SHAPE))
    assert table.attrs["bits"] < 0.01


def test_grid_cells_are_spatially_tuned(rng):
    position = rng.random((*RECORDING_SHAPE, 2))
    compute_activity = jax.jit(lambda position: spatial.GridCells.modules(2, 2, 0.35)(position))
    data = build_recording(position=position, layer=np.asarray(compute_activity(position)))

    tuning = study.spatial_tuning(data, "layer", shuffles=5)

    assert (tuning.gridness > tuning.null).all()
    assert tuning.error < tuning.shuffled / 2


def test_noise_is_not_spatially_tuned(rng):
    data = build_recording(position=rng.random((*RECORDING_SHAPE, 2)), layer=rng.random((*RECORDING_SHAPE, 60)))

    tuning = study.spatial_tuning(data, "layer", shuffles=5)

    assert (tuning.gridness > tuning.null).mean() < 0.125
    assert tuning.error > 0.9 * tuning.shuffled


@pytest.mark.parametrize("step_count", [1, 6])
def test_spatial_tuning_with_too_few_samples_is_rejected(step_count):
    position = np.random.default_rng(0).random((1, step_count, 2))
    data = build_trial_recording([1], step_count).assign(position=(("episode", "time", "axis"), position))
    with pytest.raises(gemjax.InputError, match=f"samples, not {step_count}"):
        study.spatial_tuning(data, "code", shuffles=1)
