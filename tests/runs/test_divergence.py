"""A NaN stops only its own member, and a resume retries that member."""

import contextlib
import io
import shutil
import sys
from types import SimpleNamespace

import chex
import numpy as np
import pytest
from helpers import (
    QUICK_OVERRIDES,
    STEPS_PER_UPDATE,
    TOY_TASKS_PLUGIN,
    assert_same_state,
    drop_timings,
    load_quick_config,
    train_quietly,
)
from training_hooks import patch_before_chunks

import gemjax
from gemjax import cli

pytestmark = pytest.mark.long

MEMBER_COUNT = 4
MAX_RESUME_COUNT = 10
CLEAN_OVERRIDES = ["task.id=Steady-toy", f"seeds={MEMBER_COUNT}", "train.log_every=1", "agent.kind=mlp"]
NAN_OVERRIDES = [*CLEAN_OVERRIDES, "task.poison=0.001"]


@pytest.fixture(scope="module")
def clean_run(tmp_path_factory):
    return train_quietly(load_quick_config(*CLEAN_OVERRIDES), tmp_path_factory.mktemp("clean"))


@pytest.fixture(scope="module")
def failed_command(tmp_path_factory):
    """The outcome of `gemjax train` on a task that gives random NaN rewards."""
    directory = tmp_path_factory.mktemp("faulted")
    options = [f"--plugin={TOY_TASKS_PLUGIN}", f"--out={directory}"]
    with contextlib.redirect_stderr(io.StringIO()) as stderr:
        exit_status = cli.main(["train", "dms", *QUICK_OVERRIDES, *NAN_OVERRIDES, *options])
    return SimpleNamespace(directory=directory, exit_status=exit_status, message=stderr.getvalue().splitlines()[-1])


@pytest.fixture(scope="module")
def faulted_run(failed_command):
    return gemjax.load_run(failed_command.directory)


@pytest.fixture(scope="module")
def fault_steps(faulted_run):
    """The last valid step of each member that diverged."""
    steps = {fault["member"]: fault["step"] for fault in faulted_run.info["faults"]}
    assert 0 < len(steps) < MEMBER_COUNT
    return steps


@pytest.fixture(scope="module")
def retried_run(faulted_run, tmp_path_factory):
    directory = shutil.copytree(faulted_run.path, tmp_path_factory.mktemp("retried") / "run")
    return resume_until_finished(directory)


def resume_until_finished(directory):
    for _ in range(MAX_RESUME_COUNT):
        with contextlib.suppress(gemjax.RunError):
            return train_quietly(load_quick_config(*NAN_OVERRIDES), directory)
    pytest.fail(f"a member still has a fault after {MAX_RESUME_COUNT} resumes")


def assert_same_other_members(run, expected_run, excluded_members):
    for member in set(range(MEMBER_COUNT)) - set(excluded_members):
        chex.assert_trees_all_equal(run.brain(member), expected_run.brain(member))


def test_divergence_fails_run(failed_command, faulted_run):
    assert failed_command.exit_status == 1
    assert faulted_run.info["status"] == "failed"


def test_message_names_each_member_its_step_and_quantity(failed_command, fault_steps):
    for member, step in fault_steps.items():
        assert f"member {member} stopped at step {step}" in failed_command.message
    assert "reward" in failed_command.message


def test_log_of_diverged_member_ends_at_last_valid_step(faulted_run, clean_run, fault_steps):
    expected_lines = [line for line in clean_run.metrics if line["step"] <= fault_steps.get(line["member"], np.inf)]
    assert drop_timings(faulted_run.metrics) == drop_timings(expected_lines)


def test_checkpoint_is_finite_after_divergence(faulted_run):
    arrays = faulted_run.checkpoint().arrays
    assert [name for name, array in arrays.items() if not np.isfinite(array).all()] == []


def test_divergence_does_not_affect_other_members(faulted_run, clean_run, fault_steps):
    assert_same_other_members(faulted_run, clean_run, fault_steps)


def test_retry_trains_diverged_members_to_last_step(faulted_run, retried_run):
    assert faulted_run.agent_states().update_count.min() < 6
    assert retried_run.agent_states().update_count.tolist() == [6] * MEMBER_COUNT
    assert retried_run.info["status"] == "finished"


def test_retry_moves_faults_to_retries_in_header(faulted_run, retried_run):
    assert retried_run.info["faults"] == []
    for fault in faulted_run.info["faults"]:
        assert fault in retried_run.info["retries"]


def test_retry_logs_each_step_of_each_member_once(retried_run):
    expected_steps = [update_count * STEPS_PER_UPDATE for update_count in range(1, 7)]
    for member in range(MEMBER_COUNT):
        assert [line["step"] for line in retried_run.metrics if line["member"] == member] == expected_steps


def test_retry_does_not_affect_other_members(faulted_run, retried_run, fault_steps):
    assert_same_other_members(retried_run, faulted_run, fault_steps)


def test_killed_retry_resumes_exactly(faulted_run, retried_run, tmp_path):
    directory = shutil.copytree(faulted_run.path, tmp_path / "run")
    with patch_before_chunks(1, sys.exit), pytest.raises(SystemExit):
        train_quietly(load_quick_config(*NAN_OVERRIDES), directory)
    resumed_run = resume_until_finished(directory)
    assert_same_state(resumed_run, retried_run)
    assert drop_timings(resumed_run.metrics) == drop_timings(retried_run.metrics)
