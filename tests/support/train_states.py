"""Training members with a `Trainer` alone, without a run directory."""

import jax
import numpy as np

import gemjax
from gemjax.training.initialisation import broadcast_traced_settings

# With no clipping and constant params, Adam's first moment is a fixed average of the raw gradients.
RAW_GRADIENT_OVERRIDES = ["train.lr=1e-20", "train.max_grad_norm=1e20"]
# All tests that train on a toy task use these static settings, so that they share one program.
CLOCK_OVERRIDES = ["task.id=Clock-toy", "train.normalise=true", "train.stagger=true"]


def copy_to_host(members):
    return jax.tree.map(np.array, members)


def create_members(trainer, *overrides):
    """Return new members on the host. `overrides` may change traced settings."""
    config = gemjax.load_config(trainer.config, *overrides)
    return copy_to_host(trainer.initialiser.create_members([config]))


def train_members(trainer, members, update_count, *overrides):
    """Return a copy of `members` after `update_count` updates. `overrides` may change traced settings."""
    traced_settings = broadcast_traced_settings(gemjax.load_config(trainer.config, *overrides))
    distributed_members = trainer.distribute_members(copy_to_host(members))
    return copy_to_host(trainer.run_updates(distributed_members, traced_settings, update_count))


def train_new_members(trainer, update_count, *overrides):
    return train_members(trainer, create_members(trainer, *overrides), update_count, *overrides)


def get_first_member(members):
    return jax.tree.map(lambda leaf: leaf[0], members)


def get_adam_state(members):
    _, adamw_state = members.optimiser_state
    return adamw_state[0]


def flatten_tree(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def assert_same_gradient(members, expected_members, tolerance):
    """Assert that Adam's first moments agree, to `tolerance` times their largest magnitude."""
    actual = flatten_tree(get_adam_state(members).mu)
    expected = flatten_tree(get_adam_state(expected_members).mu)
    np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max(), equal_nan=False)
