"""Inputs and params for comparing a memory with its reference implementation."""

import jax
import numpy as np
import pytest


@pytest.fixture(scope="session")
def input_sequence():
    """Random inputs `[T, B, H]`, with T = 9, B = 2 and H = 6."""
    return np.random.default_rng(0).normal(size=(9, 2, 6)).astype(np.float32)


@pytest.fixture(scope="session")
def no_resets(input_sequence):
    """A `first` mask `[T, B]` in which no episode starts."""
    return np.zeros(input_sequence.shape[:2], bool)


@pytest.fixture
def perturb_params():
    """A function that adds noise to every param, so that those initialised to zero also affect the output."""
    rng = np.random.default_rng(1)

    def add_noise(leaf):
        return np.asarray(leaf) + rng.normal(0, 0.2, leaf.shape).astype(np.float32)

    return lambda variables: jax.tree.map(add_noise, variables)
