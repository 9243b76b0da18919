"""Transfers of arrays and values between the processes of a multi-host run.

The leader is the process with id 0. It is the only process that accesses the run directory, so state is scattered from
its host to the devices and gathered back to it. The scatter, gather, broadcast and reduce functions are collective:
every process must call them in the same order. All of them also work in a single process.
"""

import json

import jax
import numpy as np
from jax._src.distributed import global_state
from jax.experimental import multihost_utils
from jax.sharding import Sharding

from gemjax.runtime.types import JSONValue, PyTree

MIN_MESSAGE_BYTES = 2**14
MAX_MESSAGE_BYTES = 2**24

type BlockIndex = tuple[slice, ...]
"""The position of one device's block in a sharded array: a slice for each axis."""


def is_leader() -> bool:
    """Return whether this process joined the run with id 0.

    `jax.process_index` is not used, because a TPU pod has its own numbering, which can differ.
    """
    return global_state.process_id == 0


def put_arrays[Tree](tree: Tree, sharding: Sharding) -> Tree:
    """Copy host arrays that every process has to the devices.

    Unlike `jax.device_put`, this does not communicate to check that each array is equal in all processes.

    Args:
        tree: A pytree of arrays. In a multi-host run, a leaf that is already a jax array is returned unchanged.
        sharding: The sharding of every leaf.

    Returns:
        The same pytree, with jax arrays.
    """
    if jax.process_count() == 1:
        return jax.device_put(tree, sharding)

    def put_array(array: jax.Array | np.ndarray) -> jax.Array:
        if isinstance(array, jax.Array):
            return array
        return jax.make_array_from_callback(array.shape, sharding, array.__getitem__)

    return jax.tree.map(put_array, tree)


def scatter_arrays[Tree](tree: Tree, shardings: PyTree) -> Tree:
    """Copy the leader's arrays to the devices of all processes, reading one array at a time.

    Args:
        tree: A pytree of arrays. The leader converts each leaf with `np.asarray`, which may read it from disk. In other
            processes only the `shape`, `dtype` and `size` of each leaf are read.
        shardings: A pytree prefix of `tree` with a `Sharding` at each leaf.

    Returns:
        The same pytree, with sharded jax arrays.
    """
    leaves, structure = jax.tree.flatten(tree)
    leaf_shardings = jax.tree.leaves(jax.tree.broadcast(shardings, tree))
    # The largest arrays need the largest temporary copies, so they go first, while the most memory is free.
    largest_first = sorted(range(len(leaves)), key=lambda index: -leaves[index].size)
    scattered_leaves = {index: _scatter_array(leaves[index], leaf_shardings[index]) for index in largest_first}
    return jax.tree.unflatten(structure, [scattered_leaves[index] for index in range(len(leaves))])


def _scatter_array(array: np.ndarray, sharding: Sharding) -> jax.Array:
    """Return the leader's `array` as a jax array with `sharding`."""
    block_shape = sharding.shard_shape(array.shape)
    host_array = np.asarray(array) if is_leader() else None
    device_blocks = []
    for index, devices in _list_blocks(array.shape, sharding):
        local_block = np.zeros(block_shape, array.dtype) if host_array is None else np.asarray(host_array[index])
        block = _broadcast_array(local_block, is_leader())
        for device in devices:
            if device in sharding.addressable_devices:
                device_blocks.append(jax.device_put(block, device, may_alias=False))
    return jax.block_until_ready(jax.make_array_from_single_device_arrays(array.shape, sharding, device_blocks))


def gather_arrays[Tree](tree: Tree) -> Tree:
    """Copy sharded arrays to the leader's host. This is the inverse of `scatter_arrays`.

    Args:
        tree: A pytree of jax arrays.

    Returns:
        The same pytree, with numpy arrays. They hold the values in the leader, and zeros in other processes.
    """
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return jax.tree.map(_gather_array, tree)


def _gather_array(array: jax.Array) -> np.ndarray:
    """Return all of `array` in the leader, and zeros in other processes."""
    host_array = np.zeros(array.shape, array.dtype)
    local_blocks = {shard.device: shard.data for shard in array.addressable_shards}
    for index, devices in _list_blocks(array.shape, array.sharding):
        source_device = devices[0]
        is_source = source_device in local_blocks
        block = np.asarray(local_blocks[source_device]) if is_source else host_array[index]
        block = _broadcast_array(block, is_source)
        if is_leader():
            host_array[index] = block
    return host_array


def _list_blocks(shape: tuple[int, ...], sharding: Sharding) -> list[tuple[BlockIndex, list[jax.Device]]]:
    """Return the index of each distinct block of an array, with the devices that hold it."""
    devices_by_index: dict[BlockIndex, list[jax.Device]] = {}
    for device, index in sharding.devices_indices_map(shape).items():
        devices_by_index.setdefault(index, []).append(device)
    return list(devices_by_index.items())


def _broadcast_array(array: np.ndarray, is_source: bool) -> np.ndarray:
    """Return the `array` of the process where `is_source` is true, in every process."""
    if jax.process_count() == 1 or not array.size:
        return array
    # A message occupies memory on every device at once, so its size is a power of 2 up to an eighth of the array.
    message_bytes = 2 ** (array.nbytes.bit_length() - 4)
    message_bytes = min(max(message_bytes, MIN_MESSAGE_BYTES), MAX_MESSAGE_BYTES)
    padded_bytes = np.pad(array.ravel().view(np.uint8), (0, -array.nbytes % message_bytes))
    words = padded_bytes.view(np.uint32)
    for message in words.reshape(-1, message_bytes // words.itemsize):
        message[:] = multihost_utils.broadcast_one_to_all(message, is_source)
    return padded_bytes[: array.nbytes].view(array.dtype).reshape(array.shape)


def all_gather_arrays[Tree](tree: Tree) -> Tree:
    """Copy small sharded arrays to the host of every process, in one message.

    Args:
        tree: A pytree of jax arrays `[M]`, each of a 32-bit type.

    Returns:
        The same pytree, with numpy arrays.
    """
    if jax.process_count() == 1:
        return jax.device_get(tree)
    leaves, structure = jax.tree.flatten(tree)
    local_rows = np.zeros((len(leaves), len(leaves[0])), np.uint32)
    for row, leaf in zip(local_rows, leaves, strict=True):
        for shard in leaf.addressable_shards:
            row[shard.index] = np.asarray(shard.data).view(np.uint32)
    # A process sends 0 for the elements that it does not hold, so the maximum over processes is each element's bits.
    rows = multihost_utils.process_allgather(local_rows).max(0)
    host_leaves = [row.view(leaf.dtype) for row, leaf in zip(rows, leaves, strict=True)]
    return jax.tree.unflatten(structure, host_leaves)


def broadcast_json(value: JSONValue) -> JSONValue:
    """Send a value of any size from the leader to every process.

    Args:
        value: A JSON-serialisable value. Only the leader's is used.

    Returns:
        The leader's value, after a round trip through JSON.
    """
    encoded = json.dumps(value).encode()
    [byte_count] = all_reduce_max(len(encoded))
    message = np.frombuffer(encoded.ljust(byte_count), np.uint8)
    return json.loads(_broadcast_array(message, is_leader()).tobytes())


def all_reduce_max(*numbers: int) -> list[int]:
    """Take the maximum of each number over all processes, so that they make the same decision.

    Args:
        *numbers: This process's values. Each must fit in an int32.

    Returns:
        The maximum for each of `numbers`, in order.
    """
    if jax.process_count() == 1:
        return list(numbers)
    return multihost_utils.process_allgather(np.array(numbers, np.int32)).max(0).tolist()
