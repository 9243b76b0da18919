"""Exporting a policy as one serialised function of arrays, which runs without gemjax."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gemjax.evaluation.policy import Observation, Policy, PolicyState, TaskAction
from gemjax.modules.recurrence import select_by_mask
from gemjax.runtime.backend import force_single_precision
from gemjax.runtime.types import PRNGKey, PyTree

EXPORTED_FUNCTION_NAME = "gemjax_policy"
EXPORT_PLATFORMS = ("cpu", "cuda", "tpu")
TRACEBACK_LIMIT_OPTION = "jax_traceback_in_locations_limit"
MAX_EXPORT_BYTES = 2**31  # the limit of the file format


@force_single_precision
def serialise_policy(policy: Policy) -> bytes:
    """Export a policy as the function `(key, state, observation, reward) -> (action, state)`.

    `state` is one vector of 32-bit words. A state of all zeros starts an episode, and `key` is read only then.

    Args:
        policy: The policy. Its params become constants of the function.

    Returns:
        The function in the format that `jax.export.deserialize` reads.
    """

    def run_step(key: PRNGKey, words: Array, observation: Observation, reward: Array) -> tuple[TaskAction, Array]:
        initial_state = _unwrap_key(policy.reset(key))
        state = select_by_mask(words.any(), _unpack_tree(words[1:], initial_state), initial_state)
        action, state = policy(_wrap_key(state), observation, reward)
        # The first word is 1, so that the state of an episode under way is never all zeros.
        return action, jnp.append(jnp.uint32(1), _pack_tree(_unwrap_key(state)))

    run_step.__name__ = EXPORTED_FUNCTION_NAME
    key_type = jax.eval_shape(jax.random.key, 0)
    packed_state_type = jax.eval_shape(lambda key: _pack_tree(_unwrap_key(policy.reset(key))), key_type)
    words_type = jax.ShapeDtypeStruct((1 + packed_state_type.size,), jnp.uint32)
    reward_type = jax.ShapeDtypeStruct((), jnp.float32)
    export_function = jax.export.export(jax.jit(run_step), platforms=EXPORT_PLATFORMS)
    with _omit_source_locations():
        exported = export_function(key_type, words_type, policy.player.task.observation_types, reward_type)
        return bytes(exported.serialize())


def is_exported_policy(path: Path) -> bool:
    """Test whether a file was written from `serialise_policy`.

    Args:
        path: The file.

    Returns:
        True if it deserialises to a function named `EXPORTED_FUNCTION_NAME`, and False if it cannot be read.
    """
    # Deserialising arbitrary bytes raises many types of exception.
    with contextlib.suppress(Exception), path.open("rb") as file:
        exported = jax.export.deserialize(bytearray(file.read(MAX_EXPORT_BYTES)))
        return exported.fun_name == EXPORTED_FUNCTION_NAME
    return False


@contextlib.contextmanager
def _omit_source_locations() -> Iterator[None]:
    """Keep tracebacks out of lowered programs, so that an exported file contains no local paths."""
    previous_limit = jax.config.values[TRACEBACK_LIMIT_OPTION]
    jax.config.update(TRACEBACK_LIMIT_OPTION, 0)
    try:
        yield
    finally:
        jax.config.update(TRACEBACK_LIMIT_OPTION, previous_limit)


def _unwrap_key(state: PolicyState) -> PolicyState:
    """Return `state` with its key as raw uint32 data."""
    return state.replace(key=jax.random.key_data(state.key))


def _wrap_key(state: PolicyState) -> PolicyState:
    """Return `state` with its raw key data as a typed key."""
    return state.replace(key=jax.random.wrap_key_data(state.key))


def _get_word_dtype(leaf: Array) -> type:
    """Return the 32-bit dtype in which the values of `leaf` are packed."""
    return jnp.float32 if jnp.issubdtype(leaf.dtype, jnp.floating) else jnp.uint32


def _pack_tree(tree: PyTree) -> Array:
    """Return the bits of all the leaves as one uint32 vector."""
    words_per_leaf = [leaf.astype(_get_word_dtype(leaf)).view(jnp.uint32).ravel() for leaf in jax.tree.leaves(tree)]
    return jnp.concatenate(words_per_leaf)


def _unpack_tree[Tree](words: Array, template: Tree) -> Tree:
    """Return the tree that `_pack_tree` encoded as `words`, given a `template` with its shapes and dtypes."""
    template_leaves, structure = jax.tree.flatten(template)
    leaf_ends = np.cumsum([leaf.size for leaf in template_leaves])
    words_per_leaf = jnp.split(words, leaf_ends[:-1])
    leaves = [
        leaf_words.view(_get_word_dtype(leaf)).astype(leaf.dtype).reshape(leaf.shape)
        for leaf_words, leaf in zip(words_per_leaf, template_leaves, strict=True)
    ]
    return jax.tree.unflatten(structure, leaves)
