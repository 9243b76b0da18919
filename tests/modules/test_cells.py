"""Spatially tuned cells, compared with closed forms and with RatInABox."""

from types import SimpleNamespace

import flax.linen as nn
import jax
import numpy as np
import pytest
import ratinabox

from gemjax import spatial
from gemjax.settings.task_spec import COMPASS_DIRECTIONS

POSITIONS = np.random.default_rng(0).uniform(0, 1, (200, 2))

GRID_SPACING = 0.4
GRID_ORIENTATION = 0.3
GRID_ORIGIN = np.array([0.1, 0.7])
GRID_CELL = spatial.GridCells(np.array([GRID_SPACING]), np.array([GRID_ORIENTATION]), GRID_ORIGIN[None])


def compute_rates(cells, *inputs):
    return jax.device_get(jax.jit(lambda *arrays: cells(*arrays))(*inputs))


def create_grid_directions(degrees):
    """Return unit vectors `[n, 2]` at angles that are relative to `GRID_ORIENTATION`."""
    angles = GRID_ORIENTATION + np.radians(degrees)
    return np.stack([np.cos(angles), np.sin(angles)], -1)


@pytest.fixture
def ratinabox_agent():
    np.random.seed(0)  # RatInABox samples its cells from NumPy's global generator
    return ratinabox.Agent(ratinabox.Environment())


def test_grid_cell_is_sum_of_three_plane_waves():
    wave_vectors = 4 * np.pi / (np.sqrt(3) * GRID_SPACING) * create_grid_directions([0, 120, 240])
    expected_sum = np.cos((POSITIONS - GRID_ORIGIN) @ wave_vectors.T).sum(-1)
    rates = compute_rates(GRID_CELL, POSITIONS)[:, 0]
    np.testing.assert_allclose(4.5 * rates - 1.5, expected_sum, atol=1e-4)


def test_grid_cell_peaks_on_hexagonal_lattice():
    neighbouring_peaks = GRID_ORIGIN + GRID_SPACING * create_grid_directions(np.arange(30, 360, 60))
    np.testing.assert_allclose(compute_rates(GRID_CELL, neighbouring_peaks), 1, atol=1e-5)


def test_mean_rate_of_grid_module_is_independent_of_position():
    rates = compute_rates(spatial.GridCells.modules(count=3, side=3, smallest=0.3), POSITIONS)
    np.testing.assert_allclose(rates.reshape(-1, 3, 9).mean(-1), 1 / 3, atol=1e-5)


def test_grid_cells_match_ratinabox(ratinabox_agent):
    reference = ratinabox.GridCells(ratinabox_agent, {"n": 12, "description": "shifted_cosines"})
    origins = reference.gridscales[:, None] * reference.phase_offsets / (2 * np.pi)
    cells = spatial.GridCells(reference.gridscales * 2 / np.sqrt(3), reference.orientations, origins)
    expected = reference.get_state(evaluate_at=None, pos=POSITIONS).T
    np.testing.assert_allclose(compute_rates(cells, POSITIONS), expected, atol=1e-5)


def test_place_cells_have_gaussian_fields():
    centres = POSITIONS[:9]
    squared_distances = ((POSITIONS[:, None] - centres) ** 2).sum(-1)
    rates = spatial.PlaceCells(centres, 0.15).apply({}, POSITIONS)
    np.testing.assert_allclose(rates, np.exp(-squared_distances / (2 * 0.15**2)), atol=1e-6)


def test_place_cells_match_ratinabox(ratinabox_agent):
    reference = ratinabox.PlaceCells(ratinabox_agent, {"n": 9, "widths": 0.15, "wall_geometry": "euclidean"})
    rates = spatial.PlaceCells(reference.place_cell_centres, 0.15).apply({}, POSITIONS)
    np.testing.assert_allclose(rates, reference.get_state(evaluate_at=None, pos=POSITIONS).T, atol=1e-6)


@pytest.fixture(scope="module")
def inhibition():
    """Lateral inhibition in a row of 20 cells, with a strong bump of drive at cell 4 and a weak one at cell 15."""
    centres = np.stack([np.arange(20.0), np.zeros(20)], -1)
    strong_drive, distant_drive = compute_rates(spatial.PlaceCells(centres, 1.5), centres[[4, 15]])
    weak_drive = 0.2 * distant_drive
    layer = spatial.LateralInhibition(centres, reach=2.0, rounds=30)
    rates, weak_only_rates = compute_rates(layer, np.stack([strong_drive + weak_drive, weak_drive]))
    return SimpleNamespace(strong_drive=strong_drive, rates=rates, weak_only_rates=weak_only_rates)


def test_lateral_inhibition_sharpens_bump(inhibition):
    drive = inhibition.strong_drive
    rates = inhibition.rates
    assert rates[5] / rates[4] < drive[5] / drive[4]
    assert rates[7] < 1e-4 < drive[7]


def test_lateral_inhibition_does_not_suppress_distant_bump(inhibition):
    np.testing.assert_allclose(inhibition.rates[12:], inhibition.weak_only_rates[12:], atol=1e-3)
    assert inhibition.rates[15] > 0.05


def test_border_cells_in_parent_module_are_tuned_to_wall_distance():
    class Parent(nn.Module):
        @nn.compact
        def __call__(self, wall_distances):
            return spatial.BorderCells(distances=(0.0, 2.0))(wall_distances)

    rates = Parent().apply({}, np.array([0.0, 2.0]))
    np.testing.assert_allclose(rates, np.exp([0, -2, -2, 0]), rtol=1e-6)


def test_object_vector_cells_in_parent_module_respond_only_to_visible_objects():
    class Parent(nn.Module):
        @nn.compact
        def __call__(self, offsets, visible_mask):
            return spatial.ObjectVectorCells(COMPASS_DIRECTIONS, width=0.3)(offsets, visible_mask)

    rates = np.asarray(Parent().apply({}, COMPASS_DIRECTIONS[[2, 5]], np.array([True, False])))
    assert rates[2] == pytest.approx(1)
    assert rates[5] < 1e-6
