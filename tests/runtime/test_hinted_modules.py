"""Layers and memories that use compiler hints give the results and gradients of plain jax and Flax."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from backends import patch_backend
from hypothesis import given
from hypothesis import strategies as st
from train_states import flatten_tree

from gemjax.memory.linear import S5
from gemjax.memory.rnn import GRU, LSTM
from gemjax.modules.layers import Dense, LayerNorm
from gemjax.modules.recurrence import apply_masked
from gemjax.runtime.xla_hints import compile_with_hints, product_dtype_context

MASKED_ROW_COUNT = 21


@functools.cache
def create_dense_inputs(layer):
    """Return the layer's initial variables, and inputs with 5 features."""
    inputs = np.float32(np.random.default_rng(1).normal(size=(4, 2, 5)))
    return jax.jit(layer.init)(jax.random.key(0), inputs), inputs


def compute_dense_results(layer, compile_function):
    """Return a loss and its gradients with respect to the variables and the inputs, as one vector."""

    def compute_loss(variables, inputs):
        return jnp.sin(layer.apply(variables, inputs) + 1).sum()

    program = compile_function(jax.value_and_grad(compute_loss, (0, 1)))
    return flatten_tree(program(*create_dense_inputs(layer)))


@pytest.fixture(
    scope="module",
    params=[(3, True), (9, True), (3, False), (9, False)],
    ids=["narrowing", "widening", "narrowing without bias", "widening without bias"],
)
def dense_layer(request):
    feature_count, has_bias = request.param
    return Dense(feature_count, has_bias)


@pytest.fixture(scope="module")
def flax_results(dense_layer):
    return compute_dense_results(nn.Dense(dense_layer.features, dense_layer.use_bias), jax.jit)


@pytest.mark.parametrize("compile_function", [jax.jit, compile_with_hints], ids=["plain", "hinted"])
def test_dense_and_its_gradient_equal_flax(dense_layer, flax_results, compile_function):
    np.testing.assert_allclose(compute_dense_results(dense_layer, compile_function), flax_results, atol=1e-5)


def test_dense_with_bfloat16_products_returns_rounded_float32(dense_layer, flax_results):
    with product_dtype_context("bfloat16"):
        results = compute_dense_results(dense_layer, compile_with_hints)
    assert results.dtype == np.float32
    assert 1e-4 < np.abs(results - flax_results).max() < 0.1


def test_layer_norm_equals_flax():
    inputs, scales, biases = np.float32(np.random.default_rng(0).normal(size=(3, 4, 5)))
    variables = {"params": {"scale": scales[0], "bias": biases[0]}}
    expected = jax.jit(nn.LayerNorm().apply)(variables, inputs)
    np.testing.assert_allclose(jax.jit(LayerNorm().apply)(variables, inputs), expected, atol=1e-5)


@pytest.fixture(scope="module", params=[GRU, LSTM, S5], ids=["gru", "lstm", "s5"])
def compute_memory_gradient(request):
    """A function that compiles and returns a scan's gradient with respect to its variables, state and inputs."""
    memory = request.param(6)
    rng = np.random.default_rng(0)
    inputs = np.float32(rng.normal(size=(7, 3, 6)))
    first = rng.random((7, 3)) < 0.3
    state = jax.tree.map(lambda leaf: np.float32(rng.normal(size=leaf.shape)), memory.initial_state(3))
    variables = jax.jit(lambda key: memory.init(key, state, inputs, first, method="scan"))(jax.random.key(0))

    def compute_loss(variables, state, inputs):
        _, outputs = memory.apply(variables, state, inputs, first, method="scan")
        return jnp.sin(outputs + 1).sum()

    def compute_gradient(compile_function):
        program = compile_function(jax.grad(compute_loss, (0, 1, 2)))
        with jax.default_matmul_precision("highest"):
            return flatten_tree(program(variables, state, inputs))

    return compute_gradient


@pytest.fixture(scope="module")
def plain_memory_gradient(compute_memory_gradient):
    return compute_memory_gradient(jax.jit)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_hinted_memory_gradient_equals_plain_gradient(compute_memory_gradient, plain_memory_gradient, backend):
    with patch_backend(backend):
        gradient = compute_memory_gradient(compile_with_hints)
    np.testing.assert_allclose(gradient, plain_memory_gradient, rtol=1e-4, atol=1e-4)


@compile_with_hints
def double_masked_rows(mask):
    default = jnp.full(MASKED_ROW_COUNT, -1)
    return apply_masked(mask, lambda rows: 2 * rows, (jnp.arange(MASKED_ROW_COUNT),), default)


@given(st.lists(st.booleans(), min_size=MASKED_ROW_COUNT, max_size=MASKED_ROW_COUNT))
def test_hinted_apply_masked_equals_where(mask):
    expected = np.where(mask, 2 * np.arange(MASKED_ROW_COUNT), -1)
    np.testing.assert_array_equal(double_masked_rows(np.array(mask)), expected)
