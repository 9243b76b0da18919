"""Outside the trainer, network modules have forward-mode and second derivatives, in float64."""

import jax
import numpy as np
import pytest
from derivative_checks import assert_derivatives_match_differences

from gemjax import spatial
from gemjax.agents.gem.faculties.space.goals import GoalAttention
from gemjax.modules.beliefs import Beliefs
from gemjax.modules.controller import Controller
from gemjax.modules.layers import Dense
from gemjax.modules.vision import Decoder, Encoder

CENTRES = np.random.default_rng(0).random((4, 2))
MODULES_AND_INPUT_SHAPES = [
    (Dense(3), [(2, 4)]),
    (Controller(action_size=3, discrete=False, width=4), [(2, 4)]),
    (Encoder(image_shape=(6, 6, 1), channels=2, features=4), [(2, 36)]),
    (Decoder(image_shape=(6, 6, 1), channels=2), [(2, 4)]),
    (GoalAttention(width=4), [(2, 3, 4), (2, 3, 5)]),
    (spatial.BorderCells(), [(2, 8)]),
    (spatial.GridCells.modules(count=2, side=2, smallest=0.5), [(3, 2)]),
    (spatial.PlaceCells(CENTRES, width=0.3), [(3, 2)]),
    (spatial.LateralInhibition(CENTRES, reach=0.3), [(3, 4)]),
    (spatial.ObjectVectorCells(CENTRES), [(3, 2, 2), (3, 2)]),
    (spatial.PathIntegrator(size=2.0, modules=2, units=4), [(2, 2), (3, 2, 2)]),
]


@pytest.mark.parametrize(
    ("module", "input_shapes"),
    MODULES_AND_INPUT_SHAPES,
    ids=[type(module).__name__ for module, _ in MODULES_AND_INPUT_SHAPES],
)
def test_module_derivatives_equal_finite_differences(module, input_shapes):
    rng = np.random.default_rng(1)
    inputs = [rng.uniform(0.1, 0.4, shape) for shape in input_shapes]
    variables = jax.jit(module.init)(jax.random.key(0), *inputs)
    assert_derivatives_match_differences(module.apply, variables, *inputs)


def test_ambiguity_derivatives_equal_finite_differences():
    beliefs = Beliefs(group_count=2, class_count=3, has_competition=True)
    assert_derivatives_match_differences(beliefs.ambiguity, np.random.default_rng(0).normal(size=(2, 6)))
