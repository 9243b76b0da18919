"""The LRU and S5 layers, compared with a loop over complex numbers and with their published initialisation."""

import jax
import numpy as np
import pytest
import scipy.linalg

from gemjax.memory.linear import LRULayer, S5Layer, compute_hippo_frequencies

KEY = jax.random.key(0)
WIDTH = 6
STATE_SIZE = 3


def compute_lru_dynamics(params):
    decay = np.exp(-np.exp(params["nu"]) + 1j * np.exp(params["theta"]))
    return decay, np.exp(params["log_gain"])


def compute_s5_dynamics(params):
    """Return the decay and gain of a zero-order hold, from the exponential of the system with its input appended."""
    eigenvalues = params["real"] + 1j * params["imaginary"]
    step_sizes = np.exp(params["log_step"])
    systems = [[[value * step, step], [0, 0]] for value, step in zip(eigenvalues, step_sizes, strict=True)]
    return scipy.linalg.expm(np.array(systems))[:, 0].T


def run_reference_recurrence(params, decay, gain, input_sequence):
    input_real, input_imaginary = np.split(params["B"]["kernel"], 2, axis=1)
    output_real, output_imaginary = np.split(params["C"]["kernel"], 2, axis=0)
    input_kernel = input_real + 1j * input_imaginary
    output_kernel = output_real - 1j * output_imaginary
    state = 0
    outputs = []
    for inputs in input_sequence:
        state = decay * state + gain * (inputs @ input_kernel)
        outputs.append((state @ output_kernel).real + params["D"] * inputs)
    return outputs


@pytest.fixture(scope="module")
def initial_lru_params(input_sequence, no_resets):
    """The params of an LRU layer with enough state variables to cover the range of its initialiser."""
    variables = jax.jit(LRULayer(WIDTH, 200).init)(KEY, np.zeros((2, 400)), input_sequence, no_resets)
    return jax.device_get(variables["params"])


@pytest.mark.parametrize(
    ("layer_class", "compute_dynamics"),
    [(LRULayer, compute_lru_dynamics), (S5Layer, compute_s5_dynamics)],
    ids=["lru", "s5"],
)
def test_layer_matches_complex_recurrence(layer_class, compute_dynamics, input_sequence, no_resets, perturb_params):
    layer = layer_class(WIDTH, STATE_SIZE)
    state = np.zeros((2, 2 * STATE_SIZE))
    variables = perturb_params(jax.jit(layer.init)(KEY, state, input_sequence, no_resets))
    decay, gain = compute_dynamics(variables["params"])
    expected = run_reference_recurrence(variables["params"], decay, gain, input_sequence)
    _, outputs = jax.jit(layer.apply)(variables, state, input_sequence, no_resets)
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


def test_hippo_frequencies_give_eigenvalues_of_hippo_n():
    roots = np.sqrt(2 * np.arange(8) + 1.0)
    legendre_matrix = -np.tril(np.outer(roots, roots), -1) - np.diag(np.arange(8) + 1.0)
    eigenvalues = np.linalg.eigvals(legendre_matrix + np.outer(roots, roots) / 2)
    np.testing.assert_allclose(eigenvalues.real, -0.5)
    np.testing.assert_allclose(np.sort(eigenvalues.imag)[4:], compute_hippo_frequencies(4))


def test_initial_lru_radii_cover_published_range(initial_lru_params):
    radii = np.exp(-np.exp(initial_lru_params["nu"]))
    assert 0.9 <= radii.min() < 0.91
    assert 0.99 < radii.max() <= 0.999


def test_initial_lru_gain_preserves_variance(initial_lru_params):
    radii = np.exp(-np.exp(initial_lru_params["nu"]))
    np.testing.assert_allclose(np.exp(initial_lru_params["log_gain"]) ** 2, 1 - radii**2, atol=1e-6)
