"""Saving, loading, ranking and pruning checkpoints."""

import errno
import json
import os
from unittest import mock

import jax
import numpy as np
import pytest
from directory_contents import read_files
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import gemjax
from gemjax.runs import checkpoints
from gemjax.runs.array_store import MAX_SMALL_ARRAY_BYTES, StoredArray
from gemjax.runs.checkpoints import Checkpoint, CheckpointStore, CorruptCheckpointError
from gemjax.runtime import hosts

LARGE_ARRAY = np.arange(MAX_SMALL_ARRAY_BYTES // 2, dtype=np.float32).reshape(4, -1)  # twice the limit


@pytest.fixture
def store(tmp_path):
    return CheckpointStore(tmp_path)


def save_values(store, step, values=(0.0,), score=None, **fields):
    store.save_checkpoint(Checkpoint(step, 0.0, score, {"x": np.array(values)}, **fields))


def load_values(store, step):
    return store.load_checkpoint(step).arrays["x"].tolist()


def create_row_sharding(device_count):
    return NamedSharding(Mesh(jax.devices()[:device_count], "rows"), PartitionSpec("rows"))


@pytest.mark.parametrize(
    "name",
    ["a[1]", "*?", "é {x} #%20", "a\\b\n", os.fsdecode(b"\xff"), "x.orbax-checkpoint-tmp"],
    ids=["brackets", "wildcards", "url_characters", "backslash_and_newline", "not_utf8", "orbax_suffix"],
)
def test_checkpoint_loads_under_any_directory_name(name, tmp_path):
    store = CheckpointStore(tmp_path / name / "checkpoints")
    save_values(store, 2, [0.0, 2.0, 4.0])
    assert load_values(store, 2) == [0, 2, 4]


def test_pruning_keeps_latest_and_best_checkpoints(store):
    for step, score in {1: 0.1, 2: 0.9, 3: None, 4: 0.2, 5: 0.3}.items():
        save_values(store, step, score=score)
        store.prune_checkpoints(2)
    assert store.list_steps() == [2, 4, 5]
    assert store.find_best_step() == 2


def test_reward_per_step_selects_best_checkpoint_only_if_none_has_score(store):
    for step, reward_per_step in {1: 0.2, 2: 0.9, 3: 0.5}.items():
        save_values(store, step, reward_per_step=reward_per_step)
    assert store.find_best_step() == 2
    store.update_scores(1, score=-5.0, reward_per_step=0.2)
    assert store.find_best_step() == 1


def fail_replacement(store, step):
    disk_error = OSError(errno.ENOSPC, "No space left on device")
    with (
        mock.patch.object(checkpoints, "write_file_atomically", side_effect=disk_error),
        pytest.raises(gemjax.RunError, match="No space"),
    ):
        save_values(store, step, [1.0])


def test_failed_replacement_keeps_checkpoint(store):
    save_values(store, 8, [0.0])
    fail_replacement(store, 8)
    assert load_values(store, 8) == [0]


def test_replacement_deletes_all_earlier_states(store):
    save_values(store, 8, [0.0])
    fail_replacement(store, 8)
    save_values(store, 8, [2.0])
    assert load_values(store, 8) == [2]
    assert len(list(store.get_path(8).glob("state*"))) == 1


def test_index_cannot_name_directory_outside_checkpoint(store):
    save_values(store, 8)
    save_values(store, 16)
    index_path = store.get_path(8) / "index.json"
    index = json.loads(index_path.read_text())
    index_path.write_text(json.dumps(index | {"directory": "../16/state"}))
    with pytest.raises(CorruptCheckpointError, match="outside"):
        store.load_checkpoint(8)


@pytest.fixture(scope="module")
def sharded_store(tmp_path_factory):
    """A store whose checkpoint of step 1 has a small host array, and a large array from four devices."""
    store = CheckpointStore(tmp_path_factory.mktemp("sharded"))
    arrays = {"small": np.arange(3), "large": jax.device_put(LARGE_ARRAY, create_row_sharding(4))}
    store.save_checkpoint(Checkpoint(1, 0.0, None, arrays))
    return store


@pytest.mark.cpu
def test_lazy_load_reads_only_small_arrays(sharded_store):
    arrays = sharded_store.load_checkpoint(1, eager_prefixes=()).arrays
    assert isinstance(arrays["small"], np.ndarray)
    assert isinstance(arrays["large"], StoredArray)


@pytest.mark.cpu
def test_lazy_array_is_restored_on_another_device_count(sharded_store):
    arrays = sharded_store.load_checkpoint(1, eager_prefixes=()).arrays
    template = {"large": jax.ShapeDtypeStruct(LARGE_ARRAY.shape, LARGE_ARRAY.dtype)}
    state = checkpoints.restore_from_arrays(template, arrays)
    assert isinstance(state["large"], StoredArray)
    restored_array = hosts.scatter_arrays(state, create_row_sharding(2))["large"]
    assert len(restored_array.addressable_shards) == 2
    np.testing.assert_array_equal(restored_array, LARGE_ARRAY, strict=True)


@pytest.mark.cpu
def test_no_checkpoint_file_contains_absolute_path(sharded_store):
    files = read_files(sharded_store.directory)
    assert "1/state/commit_success.txt" in files
    assert [name for name, data in files.items() if bytes(sharded_store.directory) in data] == []
