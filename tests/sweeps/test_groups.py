"""The number of runs in a batch."""

from unittest import mock

import pytest
from helpers import QUICK_OVERRIDES, load_quick_config

from gemjax.runs import preflight
from gemjax.sweeps.groups import MEMORY_SAFETY_FACTOR, compute_cpu_batch_size
from gemjax.sweeps.launch import describe_sweep
from gemjax.training.trainer import Trainer


@pytest.mark.parametrize(
    "core_count, seed_count, run_count, has_confirmation, expected",
    [(2, 1, 2, True, 1), (2, 1, 2, False, 2), (2, 1, 16, True, 2), (2, 2, 2, True, 1), (3, 1, 3, True, 3)],
)
def test_cpu_batch_is_halved_only_if_sweep_ends_sooner(core_count, seed_count, run_count, has_confirmation, expected):
    assert compute_cpu_batch_size(core_count, seed_count, run_count, has_confirmation) == expected


def test_memory_allowance_covers_compiled_program():
    trainer = Trainer(load_quick_config())
    allowed_bytes = MEMORY_SAFETY_FACTOR * preflight.estimate_min_memory_bytes(trainer)
    usage = trainer.compiled_program.memory_analysis()
    assert usage.argument_size_in_bytes + usage.temp_size_in_bytes < allowed_bytes


def test_batch_shrinks_to_fit_device_memory():
    bytes_per_run = MEMORY_SAFETY_FACTOR * preflight.estimate_min_memory_bytes(Trainer(load_quick_config()))
    source = {"base": "dms", "seeds": 1, "batch": 3, "parameters": {"train.lr": {"values": [1e-4, 1e-3, 3e-3, 1e-2]}}}
    with mock.patch.object(preflight, "get_device_memory_bytes", return_value=2.5 * bytes_per_run):
        group_row = describe_sweep(source, QUICK_OVERRIDES).splitlines()[-3]
    assert group_row.split() == ["0", "4", "2"]
