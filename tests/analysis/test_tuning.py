"""The analyses of spatial tuning, on activity whose tuning is known."""

import jax
import numpy as np
import pytest
from scipy import ndimage

from gemjax import spatial

BIN_COUNT = 32
BIN_CENTRES = (np.indices((BIN_COUNT, BIN_COUNT))[::-1].reshape(2, -1).T + 0.5) / BIN_COUNT


def compute_rates(cells, positions):
    return np.asarray(jax.jit(lambda array: cells(array))(positions))


def compute_gridness(activity):
    """Return the gridness of each unit, from its activity `[positions, units]` at `BIN_CENTRES`."""
    return spatial.gridness(spatial.rate_maps(BIN_CENTRES, activity, BIN_COUNT))


def create_perpendicular_waves():
    """Return two arrays `[positions, 3]` of plane waves, at right angles to each other, with three wavelengths."""
    rotated_positions = BIN_CENTRES @ np.array([[0.8, 0.6], [-0.6, 0.8]])
    wavelengths = np.array([0.25, 0.35, 0.5])
    return np.cos(2 * np.pi * rotated_positions.T[..., None] / wavelengths)


@pytest.fixture(scope="module")
def walk_positions():
    """The concatenated positions `[samples, 2]` of 200 random walks."""
    walks = jax.jit(spatial.random_walks, static_argnums=(1, 2))(jax.random.key(0), 100, 200)
    return np.asarray(walks).swapaxes(0, 1).reshape(-1, 2)


def test_gridness_is_high_for_hexagonal_maps():
    activity = compute_rates(spatial.GridCells.modules(3, 2, 0.25), BIN_CENTRES)
    assert compute_gridness(activity).min() > 1


def test_gridness_is_negative_for_square_maps():
    x_waves, y_waves = create_perpendicular_waves()
    assert compute_gridness(x_waves + y_waves).max() < 0


def test_gridness_is_low_for_striped_maps():
    x_waves, _ = create_perpendicular_waves()
    assert compute_gridness(x_waves).max() < 0.4


def test_gridness_is_low_for_random_maps():
    noise = np.random.default_rng(0).normal(size=(100, BIN_COUNT, BIN_COUNT))
    scores = spatial.gridness(ndimage.gaussian_filter(noise, 2, axes=(1, 2)))
    assert np.median(scores) < 0.2
    assert scores.max() < 1


def test_gridness_is_nan_for_constant_maps():
    activity = np.tile([0, 0.3], (len(BIN_CENTRES), 1))
    assert np.isnan(compute_gridness(activity)).all()


def test_autocorrelogram_is_pearson_correlation_over_visited_bins():
    rng = np.random.default_rng(0)
    rate_map = np.where(rng.uniform(size=(12, 15)) < 0.2, np.nan, rng.normal(size=(12, 15)))
    shifted_rates = rate_map[2:, :-3].ravel()
    rates = rate_map[:-2, 3:].ravel()
    visited_mask = np.isfinite(shifted_rates + rates)
    expected = np.corrcoef(shifted_rates[visited_mask], rates[visited_mask])[0, 1]
    centre_row, centre_column = 11, 14
    assert spatial.autocorrelograms(rate_map)[centre_row + 2, centre_column - 3] == pytest.approx(expected)


@pytest.fixture(scope="module")
def significant_mask(walk_positions):
    """Whether gridness exceeds the 95th percentile of the shuffled null, for 8 grid cells and then 100 noise units."""
    grid_activity = compute_rates(spatial.GridCells.modules(2, 2, 0.3), walk_positions)
    noise = np.random.default_rng(0).normal(size=(len(walk_positions), 100))
    activity = np.concatenate([grid_activity, noise], -1)
    threshold = np.percentile(spatial.shuffled(spatial.gridness, walk_positions, activity, 5), 95)
    return spatial.gridness(spatial.rate_maps(walk_positions, activity)) > threshold


def test_grid_cells_exceed_shuffled_null(significant_mask):
    assert significant_mask[:8].all()


def test_few_noise_units_exceed_shuffled_null(significant_mask):
    assert significant_mask[8:].mean() < 0.12


def test_spatial_information_is_negative_log2_of_active_fraction():
    activity = 7.0 * np.stack([BIN_CENTRES[:, 0] < fraction for fraction in (1, 0.5, 0.125)], -1)
    maps = spatial.rate_maps(BIN_CENTRES, activity, BIN_COUNT, smoothing=0)
    information = spatial.spatial_information(maps, spatial.occupancy(BIN_CENTRES, BIN_COUNT))
    np.testing.assert_allclose(information, [0, 1, 3], atol=1e-9)


def test_position_is_decoded_from_place_cells(walk_positions):
    positions = walk_positions[::5]
    centres = np.random.default_rng(0).uniform(0, 1, (12, 2))
    errors = spatial.decoding_error(positions, compute_rates(spatial.PlaceCells(centres, 0.25), positions))
    assert errors["error"] < 0.03
    assert errors["shuffled"] > 0.3


def test_position_is_not_decoded_from_noise(walk_positions):
    positions = walk_positions[::5]
    errors = spatial.decoding_error(positions, np.random.default_rng(0).normal(size=(len(positions), 5)))
    assert errors["error"] == pytest.approx(errors["shuffled"], rel=0.1)
