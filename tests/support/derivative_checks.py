"""Comparing a function's derivatives with finite differences, in one small compiled program."""

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

STEP_SIZE = 1e-6
DIRECTION_COUNT = 2


def assert_derivatives_match_differences(function, *args):
    """Assert that, in float64, the Jacobian, gradient and Hessian along random directions equal central differences.

    The gradient and the Hessian are those of the mean squared output.
    """
    with jax.enable_x64():
        leaves, structure = jax.tree.flatten(args)
        rng = np.random.default_rng(0)
        directions = [rng.normal(size=(*np.shape(leaf), DIRECTION_COUNT)) for leaf in leaves]

        @jax.jit
        def compute_outputs(offsets):
            pairs = zip(leaves, directions, strict=True)
            moved_leaves = [np.asarray(leaf, float) + direction @ offsets for leaf, direction in pairs]
            outputs, _ = ravel_pytree(function(*jax.tree.unflatten(structure, moved_leaves)))
            return outputs

        def compute_energy(offsets):
            outputs = compute_outputs(offsets)
            return (outputs**2).mean(), outputs

        @jax.jit
        def differentiate_along(offsets, direction):
            """Return the gradient and the outputs, and then the derivatives of both along `direction`."""
            return jax.jvp(jax.grad(compute_energy, has_aux=True), (offsets,), (direction,))

        origin = np.zeros(DIRECTION_COUNT)
        # A `custom_vjp` supports forward mode on top of reverse mode, but raises an error in forward mode alone.
        jax.eval_shape(jax.jacfwd(compute_outputs), origin)

        axes = np.eye(DIRECTION_COUNT)
        centres = jax.device_get([differentiate_along(origin, axis) for axis in axes])
        forward = jax.device_get([differentiate_along(STEP_SIZE * axis, axis)[0] for axis in axes])
        backward = jax.device_get([differentiate_along(-STEP_SIZE * axis, axis)[0] for axis in axes])

    (gradient, outputs), _ = centres[0]
    hessian, jacobian = _stack_pairs([derivatives for _, derivatives in centres])
    forward_gradients, forward_outputs = _stack_pairs(forward)
    backward_gradients, backward_outputs = _stack_pairs(backward)
    expected_jacobian = (forward_outputs - backward_outputs) / (2 * STEP_SIZE)

    assert outputs.dtype == np.float64
    assert np.abs(jacobian).max() > 1e-4
    _assert_close(jacobian, expected_jacobian)
    _assert_close(gradient, 2 * (jacobian * outputs).mean(axis=1))
    _assert_close(hessian, (forward_gradients - backward_gradients) / (2 * STEP_SIZE))


def _stack_pairs(pairs):
    firsts, seconds = zip(*pairs, strict=True)
    return np.stack(firsts), np.stack(seconds)


def _assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-6 * np.abs(actual).max() + 1e-9, equal_nan=False)
