"""Random walks in a rectangular box, and the training of a path integrator on them."""

import functools

import jax
import numpy as np
import pytest

from gemjax import spatial

BOX_SIZE = (2.5, 3.5)


@pytest.fixture(scope="module")
def walks():
    """Positions `[T, B, 2]`."""
    sample_walks = functools.partial(spatial.random_walks, steps=10, count=500, size=BOX_SIZE)
    return np.asarray(jax.jit(sample_walks)(jax.random.key(1)))


def test_random_walks_span_rectangular_box(walks):
    assert walks.min() >= 0
    np.testing.assert_allclose(walks.max((0, 1)), BOX_SIZE, atol=0.02)


@pytest.mark.long
def test_training_reduces_position_error_far_below_chance(walks):
    integrator = spatial.train_integrator(spatial.PathIntegrator(size=BOX_SIZE), updates=40)

    @jax.jit
    def estimate_final_positions(start, moves):
        return integrator.locate(integrator(start, moves)[-1])

    estimates = np.asarray(estimate_final_positions(walks[0], np.diff(walks, axis=0)))
    error = np.linalg.norm(estimates - walks[-1], axis=-1).mean()
    chance_error = np.linalg.norm(np.array(BOX_SIZE) / 2 - walks[-1], axis=-1).mean()
    assert error < chance_error / 2
