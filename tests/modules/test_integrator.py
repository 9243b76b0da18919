"""The path integrator's handling of paths that leave its box."""

import functools

import jax
import numpy as np
import pytest

import gemjax
from gemjax import spatial

OUTSIDE_AND_INSIDE_STARTS = np.array([[2.0, 3.0], [0.5, 0.5]])
ZERO_MOVES = np.zeros((3, 2, 2))


@pytest.fixture(scope="module")
def integrator():
    module = spatial.PathIntegrator()
    initialise_variables = jax.jit(functools.partial(module.init, method="losses"))
    return module.bind(initialise_variables(jax.random.key(0), np.zeros((2, 1, 2))))


@pytest.mark.parametrize(
    ("start", "moves"),
    [
        pytest.param(OUTSIDE_AND_INSIDE_STARTS, ZERO_MOVES, id="starts_outside"),
        pytest.param(np.full((2, 2), 0.5), ZERO_MOVES + 0.5, id="moves_outside"),
    ],
)
def test_path_outside_box_is_rejected(integrator, start, moves):
    with pytest.raises(gemjax.InputError, match="leaves the box"):
        integrator(start, moves)


def test_path_outside_box_gives_nan_under_jit(integrator):
    activity = np.asarray(jax.jit(integrator.__call__)(OUTSIDE_AND_INSIDE_STARTS, ZERO_MOVES))
    assert np.isnan(activity).all((0, 2)).tolist() == [True, False]
