"""Opening a checkpoint without gemjax, and without the devices that wrote it."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from helpers import TIMEOUT_SECONDS
from jax.sharding import PartitionSpec

from gemjax.runs import array_store
from gemjax.training.layout import DeviceLayout
from gemjax.training.shard import ENV_AXIS, MEMBER_AXIS

RESTORE_SCRIPT = """
import sys

import numpy as np
import orbax.checkpoint as ocp

state_directory, output_path = sys.argv[1:]
np.save(output_path, ocp.PyTreeCheckpointer().restore(state_directory)["envs.memory"])
"""


@pytest.mark.cpu
@pytest.mark.long
def test_large_sharded_array_opens_in_plain_orbax_on_one_device(tmp_path, monkeypatch):
    monkeypatch.setattr(array_store, "CHUNK_BYTES", 2**16)  # so that each shard has several chunks
    expected = np.random.default_rng(0).random((1, 1024, 512), np.float32)
    assert expected.nbytes > array_store.MAX_SMALL_ARRAY_BYTES
    layout = DeviceLayout.from_devices(jax.devices(), env_axis_size=4)
    sharded_array = jax.device_put(expected, layout.create_shardings(PartitionSpec(MEMBER_AXIS, ENV_AXIS)))
    array_store.write_arrays(tmp_path / "state", {"envs.memory": sharded_array})

    command = [sys.executable, "-c", RESTORE_SCRIPT, tmp_path / "state", tmp_path / "restored.npy"]
    subprocess.run(command, env=os.environ | {"JAX_NUM_CPU_DEVICES": "1"}, check=True, timeout=TIMEOUT_SECONDS)
    np.testing.assert_array_equal(np.load(tmp_path / "restored.npy"), expected, strict=True)
