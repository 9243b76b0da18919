"""Writing named arrays to an Orbax checkpoint, and reading them back. No other module imports Orbax."""

import contextlib
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np
from numpy.typing import DTypeLike

from gemjax.storage.paths import provide_sanitised_path

if TYPE_CHECKING:
    from orbax.checkpoint import Checkpointer

MAX_SMALL_ARRAY_BYTES = 2**20
"""Arrays up to this size are read together. Each larger one is read alone, so that at most one extra copy exists."""

CHUNK_BYTES = 2**24
"""The most that Orbax compresses as one unit."""


@dataclass(frozen=True)
class StoredArray:
    """An array of a checkpoint that is read from disk each time it is converted with `np.asarray`.

    Attributes:
        directory: The Orbax checkpoint.
        name: The array's name in it.
        shape: The array's shape.
        dtype: The array's element type.
    """

    directory: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The size in memory, in bytes."""
        return self.size * self.dtype.itemsize

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return read_arrays(self.directory, [self.name])[self.name]


def write_arrays(directory: Path, arrays: Mapping[str, np.ndarray | jax.Array]) -> None:
    """Write `arrays` as an Orbax checkpoint, and verify it by reading it back.

    Args:
        directory: The checkpoint to create. Its parent must exist.
        arrays: Host arrays, or jax arrays whose shards are all in this process, by name.

    Raises:
        ValueError: The write failed, or an array differs after it.
    """
    import orbax.checkpoint as ocp

    small_arrays = {name: np.asarray(array) for name, array in arrays.items() if array.nbytes <= MAX_SMALL_ARRAY_BYTES}
    save_args = {name: ocp.SaveArgs(chunk_byte_size=CHUNK_BYTES) for name in arrays}
    # Orbax finds its files with glob patterns that start with the path.
    with provide_sanitised_path(directory.parent) as parent:
        arguments = ocp.args.PyTreeSave({**arrays, **small_arrays}, save_args)
        _create_checkpointer().save(parent / directory.name, args=arguments)
    # Orbax writes the absolute path into its marker file, and a run directory must not reveal the user's paths.
    (directory / "commit_success.txt").write_text("")

    _verify_arrays(directory, small_arrays)
    for name in arrays.keys() - small_arrays.keys():
        _verify_arrays(directory, {name: arrays[name]})


def read_arrays(directory: Path, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Read some arrays of an Orbax checkpoint into host memory.

    Args:
        directory: The checkpoint.
        names: The arrays to read.

    Returns:
        The arrays, by name.
    """
    import orbax.checkpoint as ocp

    restore_args = {name: ocp.RestoreArgs(restore_type=np.ndarray) for name in names}
    if not restore_args:
        return {}
    arguments = ocp.args.PyTreeRestore(dict.fromkeys(restore_args, 0), restore_args, partial_restore=True)
    with _provide_readable_path(directory) as path:
        return _create_checkpointer().restore(path, args=arguments)


def _create_checkpointer() -> "Checkpointer":
    """Return a checkpointer that waits for no other process, since only one process of a run reads or writes."""
    import orbax.checkpoint as ocp

    class HostRestoredArrayHandler(ocp.type_handlers.ArrayHandler):
        """Writes a jax array shard by shard, but labels it a numpy array, which opens without the writer's devices."""

        def typestr(self) -> str:
            return "np.ndarray"

    process_index = jax.process_index()
    options = ocp.options.MultiprocessingOptions(primary_host=process_index, active_processes={process_index})
    registry = ocp.type_handlers.create_type_handler_registry(
        (jax.Array, HostRestoredArrayHandler(primary_host=process_index, enable_write_sharding_file=False)),
        (np.ndarray, ocp.type_handlers.NumpyHandler(deepcopy_host_arrays=False)),  # the save is synchronous
    )
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=options, type_handler_registry=registry)
    return ocp.Checkpointer(handler, multiprocessing_options=options)


def _verify_arrays(directory: Path, arrays: Mapping[str, np.ndarray | jax.Array]) -> None:
    """Raise ValueError unless each of `arrays` equals its stored copy bit for bit."""
    for name, stored in read_arrays(directory, arrays).items():
        array = arrays[name]
        blocks = [(..., array)]
        if isinstance(array, jax.Array):  # shard by shard, which avoids assembling another copy
            blocks = [(shard.index, shard.data) for shard in array.addressable_shards]
        bits = f"u{stored.itemsize}"
        for index, block in blocks:
            if not np.array_equal(stored[index].view(bits), np.asarray(block).view(bits)):
                raise ValueError(f"array {name} differs after writing")


@contextlib.contextmanager
def _provide_readable_path(directory: Path) -> Iterator[Path]:
    """Yield a path at which Orbax can read the checkpoint in `directory`."""
    if (directory / "manifest.ocdbt").exists():
        with provide_sanitised_path(directory) as path:
            yield path
        return
    # In run format 1, under a path with brackets, Orbax left the arrays in the writing process's subdirectory.
    with tempfile.TemporaryDirectory(prefix="gemjax-") as view:
        for target in [*directory.glob("_*"), *(directory / "ocdbt.process_0").iterdir()]:
            Path(view, target.name).symlink_to(target)
        yield Path(view)
