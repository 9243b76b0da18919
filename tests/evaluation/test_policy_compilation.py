"""A policy runs under the user's `jax.jit`, where XLA miscompiles 8-bit integer arithmetic beside a CPU reduction."""

import os
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from helpers import STORED_DIRECTORY, SUPPORT_DIRECTORY, TIMEOUT_SECONDS

import gemjax

pytestmark = pytest.mark.cpu

# Together, these stored runs have every faculty of GEM and every baseline.
GEM_RUN_NAMES = [
    "format-1",
    "format-3/gate",
    "format-6/map",
    "format-3/general",
    "format-3/symbols",
    "format-5/items",
    "9d23e11/gem-pixels",
]
OTHER_RUN_NAMES = [
    "format-3/gru",
    "9d23e11/lstm",
    "9d23e11/mlp",
    "format-3/attention",
    "format-3/lru",
    "format-3/hosted",
]


def find_8_bit_operations(jaxpr):
    """Return the primitives whose result is an 8-bit integer array."""
    return re.findall(r":[iu]8\[[\d,]*\] = (\w+)", str(jaxpr))


def test_8_bit_subtraction_is_found():
    jaxpr = jax.make_jaxpr(jax.jit(lambda codes: 0.5 * (codes - 1)))(np.uint8([3]))
    assert find_8_bit_operations(jaxpr) == ["sub"]


@pytest.mark.parametrize(
    "run_name", [*(pytest.param(name, marks=pytest.mark.long) for name in GEM_RUN_NAMES), *OTHER_RUN_NAMES]
)
def test_policy_has_no_8_bit_operations(run_name):
    policy = gemjax.load_run(STORED_DIRECTORY / run_name).policy()

    def select_first_action(key, observation):
        return policy(policy.reset(key), observation)

    jaxpr = jax.make_jaxpr(select_first_action)(jax.random.key(0), policy.player.task.observation_types)
    assert find_8_bit_operations(jaxpr) == []


@pytest.fixture(scope="module")
def batched_results(tmp_path_factory):
    """The arrays that `run_batched_policy.py` computes in a process without the tests' `XLA_FLAGS`."""
    output_path = tmp_path_factory.mktemp("policy") / "results.npz"
    command = [sys.executable, SUPPORT_DIRECTORY / "run_batched_policy.py", STORED_DIRECTORY / "format-1", output_path]
    environment = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    subprocess.run(command, env=environment, check=True, timeout=TIMEOUT_SECONDS)
    with np.load(output_path) as arrays:
        return dict(arrays)


@pytest.mark.long
@pytest.mark.parametrize("observation_dtype", ["float32", "uint8"])
def test_batched_value_and_gradient_equal_those_without_reduce_fusions(batched_results, observation_dtype):
    with_default_options, without_fusions = batched_results[observation_dtype]
    np.testing.assert_allclose(with_default_options, without_fusions, atol=1e-4)
