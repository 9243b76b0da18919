"""The GRU and the LSTM, compared with Flax's cells."""

import functools
from types import SimpleNamespace

import flax.linen as nn
import jax
import numpy as np
import pytest

from gemjax.memory import GRU, LSTM

KEY = jax.random.key(0)
MEMORIES_AND_CELLS = {"gru": (GRU(5), nn.GRUCell(5)), "lstm": (LSTM(5), nn.LSTMCell(5))}


@pytest.fixture(scope="module", params=MEMORIES_AND_CELLS)
def case(request, input_sequence):
    """A memory, the equivalent Flax cell, and that cell's initial state and variables."""
    memory, flax_cell = MEMORIES_AND_CELLS[request.param]
    state = flax_cell.initialize_carry(KEY, input_sequence[0].shape)
    variables = flax_cell.init(KEY, state, input_sequence[0])
    return SimpleNamespace(memory=memory, flax_cell=flax_cell, state=state, variables=variables)


def test_initial_params_equal_those_of_flax_cell(case, input_sequence, no_resets):
    variables = case.memory.init(KEY, case.state, input_sequence[0], no_resets[0])
    jax.tree.map(np.testing.assert_array_equal, variables, case.variables)


def test_scan_matches_flax_cell(case, input_sequence, no_resets, perturb_params):
    variables = perturb_params(case.variables)
    expected = jax.lax.scan(functools.partial(case.flax_cell.apply, variables), case.state, input_sequence)
    scan_memory = jax.jit(functools.partial(case.memory.apply, method="scan"))
    actual = scan_memory(variables, case.state, input_sequence, no_resets)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-6), actual, expected)
