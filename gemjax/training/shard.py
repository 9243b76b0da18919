"""A device's shard of one member's environments, and reductions over all the shards."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

MEMBER_AXIS = "members"
ENV_AXIS = "envs"


@dataclass(frozen=True)
class Shard:
    """One of several equal parts of a member's environments.

    With one shard, the methods do not communicate and need no mesh. With more, they must be called inside a
    `jax.shard_map` over `ENV_AXIS`.

    Attributes:
        count: The number of shards.
    """

    count: int = 1

    def get_global_indices(self, local_size: int) -> Array:
        """Number this shard's items among those of all shards.

        Args:
            local_size: The number of items in each shard.

        Returns:
            Consecutive indices, `[local_size]`.
        """
        offset = local_size * jax.lax.axis_index(ENV_AXIS) if self.count > 1 else 0
        return jnp.arange(local_size) + offset

    def select_local_rows[Tree](self, tree: Tree) -> Tree:
        """Select this shard's part of global arrays.

        Args:
            tree: Arrays whose first axis has the items of all shards.

        Returns:
            This shard's rows of each array.
        """
        if self.count == 1:
            return tree
        return jax.tree.map(lambda leaf: leaf[self.get_global_indices(len(leaf) // self.count)], tree)

    def all_reduce_mean[Tree](self, tree: Tree) -> Tree:
        """Average over the shards.

        Args:
            tree: This shard's arrays.

        Returns:
            The elementwise mean, on every shard.
        """
        return self._all_reduce_tree(jax.lax.pmean, tree)

    def all_reduce_max[Tree](self, tree: Tree) -> Tree:
        """Take the maximum over the shards.

        Args:
            tree: This shard's arrays.

        Returns:
            The elementwise maximum, on every shard.
        """
        return self._all_reduce_tree(jax.lax.pmax, tree)

    def _all_reduce_tree[Tree](self, collective: Callable[[Array, str], Array], tree: Tree) -> Tree:
        """Return `collective` of `tree`, whose leaves are concatenated so that they are sent in one message."""
        if self.count == 1 or not jax.tree.leaves(tree):
            return tree
        vector, unflatten = ravel_pytree(tree)
        return unflatten(collective(vector, ENV_AXIS))
