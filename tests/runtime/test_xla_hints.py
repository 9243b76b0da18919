"""Compiler options, and hinted operations that must equal the plain ones."""

from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from gemjax.runtime import xla_hints

MIN_FUSED_ELEMENTS = 4096  # the smallest reduction that XLA delegates to YNNPACK


@pytest.mark.cpu
@pytest.mark.parametrize(
    "option",
    [{"xla_cpu_removed_option": 1}, {"xla_cpu_scheduler_type": "REMOVED_VALUE"}],
    ids=["unknown name", "unknown value"],
)
def test_rejected_option_is_omitted_and_others_still_apply(option, monkeypatch):
    monkeypatch.setattr(xla_hints, "CPU_COMPILER_OPTIONS", xla_hints.CPU_COMPILER_OPTIONS | option)
    program = xla_hints.compile_with_hints(lambda values: values.sum(1))
    values = np.ones((MIN_FUSED_ELEMENTS, 2), np.float32)
    np.testing.assert_array_equal(program(values), 2)
    assert "ynn_fusion" not in program.lower(values).compile().as_text()


@pytest.mark.cpu
def test_installed_jaxlib_accepts_every_option():
    assert xla_hints.select_supported_options(xla_hints.CPU_COMPILER_OPTIONS) == xla_hints.CPU_COMPILER_OPTIONS


@pytest.mark.cpu
@pytest.mark.parametrize(
    ("flags", "expected_level"), [("", 1), ("--xla_backend_optimization_level=2", None)], ids=["unset", "set"]
)
def test_optimisation_level_is_passed_unless_xla_flags_sets_it(flags, expected_level, monkeypatch):
    # XLA reads its flags once, and the support for each option is cached. Both must precede the patches.
    xla_hints.select_supported_options(xla_hints.CPU_COMPILER_OPTIONS | {"xla_backend_optimization_level": 1})
    monkeypatch.setenv("XLA_FLAGS", flags)
    with mock.patch.object(jax, "jit") as jit:
        xla_hints.compile_with_hints(jnp.sin)
    assert jit.call_args.kwargs["compiler_options"].get("xla_backend_optimization_level") == expected_level


@pytest.mark.cpu
def test_hinted_program_wraps_uint8_before_reduction():
    """Plain `jax.jit` gives 258 for each element: XLA rewrites `x - 1` as `x + 255`, and YNNPACK does not wrap."""
    program = xla_hints.compile_with_hints(lambda codes: (codes - 1).astype(float).sum())
    assert program(np.full(MIN_FUSED_ELEMENTS, 3, np.uint8)) == 2 * MIN_FUSED_ELEMENTS


def create_values(column_count):
    return np.float32(np.random.default_rng(0).normal(size=(3, column_count, 2)))


@pytest.mark.parametrize("column_count", [1, 24, 53])
def test_reduce_max_equals_max(column_count):
    values = create_values(column_count)
    program = xla_hints.compile_with_hints(lambda values: xla_hints.reduce_max(values, 1))
    np.testing.assert_array_equal(program(values), values.max(1))


@pytest.mark.parametrize("column_count", [1, 24, 53])
def test_gather_columns_equals_indexing(column_count):
    values = create_values(column_count)
    column_indices = np.array([column_count - 1, 0, 0])
    program = xla_hints.compile_with_hints(lambda values: xla_hints.gather_columns(values, column_indices))
    np.testing.assert_array_equal(program(values), values[:, column_indices])
