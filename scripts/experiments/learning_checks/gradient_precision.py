"""Check, on a CPU, that the tolerances of `check_gpu.py` admit TF32 and reject bfloat16 for the full-size `dms`."""

import math
from unittest import mock

import jax
from jax import Array

import gemjax
from gemjax.runtime import xla_hints
from scripts.check_gpu import GRADIENT_TOLERANCES, create_gradient_comparison

EXPONENT_BITS = 8
MANTISSA_BITS = {"float32": 23, "tf32": 10, "bfloat16": 7}

BOUNDS: dict[str, tuple[float, float]] = {
    "float32": (0.0, GRADIENT_TOLERANCES["highest"]),
    "tf32": (GRADIENT_TOLERANCES["highest"], GRADIENT_TOLERANCES["default"]),
    "bfloat16": (GRADIENT_TOLERANCES["default"], math.inf),
}


def measure_gradient_precision() -> dict[str, float]:
    """Compare GEM's hinted gradient, with the operands of its dense layers rounded, with plain jax's gradient.

    Returns:
        The relative error of the gradient for each number format.
    """
    compute_relative_error = create_gradient_comparison(gemjax.load_config("dms"))
    multiply_matrices = xla_hints._multiply_matrices

    def measure_error(mantissa_bits: int) -> float:
        def multiply_rounded_matrices(dtype: str, *operands: Array) -> Array:
            rounded_operands = [jax.lax.reduce_precision(operand, EXPONENT_BITS, mantissa_bits) for operand in operands]
            return multiply_matrices(dtype, *rounded_operands)

        jax.clear_caches()  # the patch is not part of the key of a cached trace
        with mock.patch.object(xla_hints, "_multiply_matrices", multiply_rounded_matrices):
            return compute_relative_error()

    return {name: measure_error(mantissa_bits) for name, mantissa_bits in MANTISSA_BITS.items()}
