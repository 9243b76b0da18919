"""The training program: chunks of updates, traced settings, and members on several devices."""

import re

import jax
import numpy as np
import pytest
from backends import patch_backend
from helpers import load_quick_config
from train_states import (
    RAW_GRADIENT_OVERRIDES,
    assert_same_gradient,
    create_members,
    flatten_tree,
    get_first_member,
    train_members,
    train_new_members,
)

from gemjax.runs.checkpoints import flatten_to_arrays
from gemjax.training.initialisation import broadcast_traced_settings
from gemjax.training.trainer import Trainer

COLLECTIVE_PATTERN = re.compile("all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter")


@pytest.fixture(scope="module")
def trainer():
    return Trainer(load_quick_config())


@pytest.fixture(scope="module")
def four_member_trainer():
    return Trainer(load_quick_config("seeds=4", f"devices={min(2, jax.device_count())}"))


@pytest.fixture(scope="module")
def sharded_trainer():
    """One member, whose environments are split over two devices."""
    return Trainer(load_quick_config("devices=2"))


def test_result_does_not_depend_on_chunk_lengths(trainer):
    members = create_members(trainer)
    expected = train_members(trainer, members, 5)
    for update_count in (2, 0, 3):
        members = train_members(trainer, members, update_count)
    np.testing.assert_equal(flatten_to_arrays(members), flatten_to_arrays(expected))


def test_new_traced_settings_apply_without_tracing_or_implicit_transfers(trainer):
    default_trial_count = train_new_members(trainer, 5).metric_totals["trials"][0]
    members = trainer.distribute_members(trainer.initialiser.create_members())
    traced_settings = broadcast_traced_settings(load_quick_config("train.lr=0.1", "task.delay_max=3"))
    with jax.transfer_guard("disallow"), jax.no_tracing(True):
        members = trainer.run_updates(members, traced_settings, 5)
    assert members.metric_totals["trials"][0] > default_trial_count


@pytest.mark.long
def test_member_of_batch_equals_single_member_with_same_seed(trainer, four_member_trainer):
    batch_state = train_new_members(four_member_trainer, 2).agent_state
    actual = jax.tree.map(lambda leaf: leaf[3], batch_state)
    expected = get_first_member(train_new_members(trainer, 2, "seed=3")).agent_state
    np.testing.assert_allclose(flatten_tree(actual), flatten_tree(expected), atol=1e-5)


@pytest.mark.long
def test_members_have_different_params(four_member_trainer):
    kernels = train_new_members(four_member_trainer, 2).agent_state.params["memory"]["hr"]["kernel"]
    assert not np.allclose(kernels[0], kernels[1])


@pytest.mark.cpu
@pytest.mark.long
def test_members_on_separate_devices_use_no_collectives(four_member_trainer):
    assert not COLLECTIVE_PATTERN.search(four_member_trainer.compiled_program.as_text())


@pytest.mark.cpu
@pytest.mark.long
def test_environments_on_separate_devices_use_collectives(sharded_trainer):
    assert COLLECTIVE_PATTERN.search(sharded_trainer.compiled_program.as_text())


@pytest.mark.cpu
@pytest.mark.long
def test_gradient_on_two_devices_equals_gradient_on_one(trainer, sharded_trainer):
    members = train_new_members(sharded_trainer, 2, RAW_GRADIENT_OVERRIDES)
    expected_members = train_new_members(trainer, 2, RAW_GRADIENT_OVERRIDES)
    assert_same_gradient(members, expected_members, tolerance=1e-4)


def count_unrolled_scans():
    jaxpr = Trainer(load_quick_config()).trace_program().jaxpr
    return str(jaxpr).count("unroll=4")


@pytest.mark.cpu
def test_scans_are_not_unrolled_on_cpu():
    assert count_unrolled_scans() == 0


@pytest.mark.cpu
@pytest.mark.fresh_programs
def test_scans_are_unrolled_on_accelerator():
    with patch_backend("gpu"):
        assert count_unrolled_scans() >= 3  # the advantages, and the memory's forward and backward passes
