"""`jax.shard_map` for trees that may contain empty arrays, which crash XLA's partitioner at its boundary."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gemjax.runtime.types import PyTree

type SpecTree = PyTree
"""A prefix of a tree of arrays, with a `PartitionSpec` at each leaf."""


def map_over_shards(
    function: Callable[..., PyTree], mesh: Mesh, in_specs: SpecTree, out_specs: SpecTree
) -> Callable[..., PyTree]:
    """Apply `jax.shard_map`. Empty arrays are not passed in or out, but created again on the other side.

    Args:
        function: The function of one device's shards.
        mesh: The devices.
        in_specs: The partitioning of the function's arguments.
        out_specs: The partitioning of its result.

    Returns:
        The function of the global arrays.
    """

    def get_local_type(spec: PartitionSpec, array: jax.Array) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(NamedSharding(mesh, spec).shard_shape(array.shape), array.dtype)

    def get_global_type(spec: PartitionSpec, array: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        shape = list(array.shape)
        for axis, mesh_axis_name in enumerate(spec):
            shape[axis] *= mesh.shape.get(mesh_axis_name, 1)
        return jax.ShapeDtypeStruct(tuple(shape), array.dtype)

    @functools.wraps(function)
    def call_sharded(*inputs: PyTree) -> PyTree:
        input_types = jax.tree.map(get_local_type, jax.tree.broadcast(in_specs, inputs), inputs)
        output_types = None

        def call_local(*nonempty_inputs: PyTree) -> PyTree:
            nonlocal output_types
            outputs = _call_without_empty_constants(
                lambda: function(*_insert_empty_arrays(input_types, nonempty_inputs))
            )
            output_types = jax.tree.map(get_global_type, jax.tree.broadcast(out_specs, outputs), outputs)
            return _remove_empty_arrays(outputs)

        # Some gymnax environments fail the check of varying axes. With `check_vma=False` gradients are local to a
        # shard, so `learning.average_gradient` averages them explicitly.
        sharded = jax.shard_map(call_local, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False)
        nonempty_outputs = sharded(*_remove_empty_arrays(inputs))
        return _insert_empty_arrays(output_types, nonempty_outputs)

    return call_sharded


def _call_without_empty_constants(function: Callable[[], PyTree]) -> PyTree:
    """Return `function()`, with each empty array that it closes over created again, so that none is passed in."""
    traced, output_types = jax.make_jaxpr(function, return_shape=True)()
    constants = [constant if constant.size else jnp.zeros_like(constant) for constant in traced.consts]
    return jax.tree.unflatten(jax.tree.structure(output_types), jax.core.eval_jaxpr(traced.jaxpr, constants))


def _remove_empty_arrays(tree: PyTree) -> PyTree:
    """Return `tree` with None in place of each array of size 0."""
    return jax.tree.map(lambda array: array if array.size else None, tree)


def _insert_empty_arrays(array_types: PyTree, tree: PyTree) -> PyTree:
    """Return `tree` with each None replaced by an array of the shape and dtype in `array_types`."""
    return jax.tree.map(
        lambda array_type, array: jnp.zeros(array_type.shape, array_type.dtype) if array is None else array,
        array_types,
        tree,
    )
