"""The tolerances with which `check_gpu.py` compares a device's gradient with a CPU's.

The default tolerance is set for the full-size `dms`. `learning_checks/gradient_precision.py` checks that TF32 meets it.
"""

import jax
import pytest

import gemjax
from gemjax.runtime import xla_hints
from scripts.check_gpu import GRADIENT_TOLERANCES, create_gradient_comparison

pytestmark = [pytest.mark.cpu, pytest.mark.long, pytest.mark.fresh_programs]

EXPONENT_BITS = 8
TF32_MANTISSA_BITS = 10
BFLOAT16_MANTISSA_BITS = 7


@pytest.fixture(scope="module")
def compute_relative_error():
    return create_gradient_comparison(gemjax.load_config("dms_gru", "train.num_envs=16"))


def round_products(monkeypatch, mantissa_bits):
    """Make hinted programs round the operands of each dense layer's products."""
    multiply_matrices = xla_hints._multiply_matrices

    def multiply_rounded_matrices(dtype, *operands):
        rounded_operands = [jax.lax.reduce_precision(operand, EXPONENT_BITS, mantissa_bits) for operand in operands]
        return multiply_matrices(dtype, *rounded_operands)

    monkeypatch.setattr(xla_hints, "_multiply_matrices", multiply_rounded_matrices)


def test_float32_products_meet_highest_tolerance(compute_relative_error):
    assert compute_relative_error() < GRADIENT_TOLERANCES["highest"]


def test_tf32_products_exceed_highest_tolerance(compute_relative_error, monkeypatch):
    round_products(monkeypatch, TF32_MANTISSA_BITS)
    assert compute_relative_error() > GRADIENT_TOLERANCES["highest"]


def test_bfloat16_products_exceed_default_tolerance(compute_relative_error, monkeypatch):
    round_products(monkeypatch, BFLOAT16_MANTISSA_BITS)
    assert compute_relative_error() > GRADIENT_TOLERANCES["default"]
