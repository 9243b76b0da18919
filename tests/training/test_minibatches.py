"""The assignment of environments to gradient steps."""

import jax
import numpy as np
import pytest

from gemjax.training.minibatches import sample_minibatch_indices

ENV_COUNT = 12
MINIBATCH_COUNT = 3


@pytest.fixture(scope="module")
def indices():
    """The environments of 7 gradient steps: two epochs, and the first step of a third."""
    noise = np.random.default_rng(0).random((7, ENV_COUNT))
    return np.asarray(jax.jit(sample_minibatch_indices, static_argnums=1)(noise, MINIBATCH_COUNT))


@pytest.mark.parametrize("steps", [slice(0, 3), slice(3, 6)], ids=["first epoch", "second epoch"])
def test_epoch_uses_every_environment_once(indices, steps):
    assert sorted(indices[steps].ravel()) == list(range(ENV_COUNT))


def test_minibatch_takes_one_environment_from_each_block(indices):
    assert (indices // MINIBATCH_COUNT == np.arange(ENV_COUNT // MINIBATCH_COUNT)).all()


def test_epochs_are_shuffled_differently(indices):
    assert (indices[0:3] != indices[3:6]).any()
