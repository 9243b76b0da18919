"""A sweep worker that is suspended during a save, until its lease has expired."""

import json
import signal
import subprocess
import time

import psutil
import pytest
from directory_contents import read_files
from helpers import (
    CHECKPOINT_OVERRIDE,
    QUICK_OVERRIDES,
    TIMEOUT_SECONDS,
    TOY_TASKS_PLUGIN,
    assert_same_state,
    drop_timings,
    wait_until,
)
from process_control import build_hooked_command, start_process, wait_for_exit_statuses

import gemjax
from gemjax.storage import leases

pytestmark = [pytest.mark.long, pytest.mark.shared_programs]

LEASE_SECONDS = 3  # with less, an active worker could lose its lease on a loaded machine
RENEWAL_SECONDS = 0.1
OVERRIDES = [*QUICK_OVERRIDES, CHECKPOINT_OVERRIDE, "agent.kind=mlp"]
PLAN = {
    "base": {"extends": "gymnax", "task.id": "Steady-toy", "eval.episodes": 10},
    "seeds": 1,
    "batch": 1,
    "parameters": {"task.pay": {"values": [1.0, 2.0]}},
}

SHORTEN_LEASES = f"""
from gemjax.runs import checkpoints
from gemjax.storage import leases

leases.LEASE_SECONDS = {LEASE_SECONDS}
leases.RENEWAL_SECONDS = {RENEWAL_SECONDS}
"""

# Suspends the worker in its second save, before the arrays are written.
SUSPEND_IN_SAVE = """
patch_before_call(checkpoints, "write_arrays", lambda: signal.raise_signal(signal.SIGSTOP), 1).start()
"""

# Call 0 verifies the checkpoint to resume from. Call 1 is in the next save, after the arrays are written.
# This worker claims only point 0, which leaves point 1 to the other.
BLOCK_IN_SAVE = """
from gemjax.sweeps.directory import SweepDirectory

def wait_for_input():
    print("saving", flush=True)
    input()

claim_job = SweepDirectory.claim_job

def claim_first_point(directory, job, leases_held):
    return job.point_index == 0 and claim_job(directory, job, leases_held)

patch_before_call(checkpoints, "_compute_checksums", wait_for_input, 1).start()
SweepDirectory.claim_job = claim_first_point
"""


def run_sweep(directory):
    return gemjax.sweep(PLAN, OVERRIDES, out=directory, plugins=[TOY_TASKS_PLUGIN], progress=False)


def start_worker(directory, hook_source, **options):
    """Start a worker of the sweep in `directory / "sweep"`."""
    (directory / "plan.yaml").write_text(json.dumps(PLAN))
    arguments = ["sweep", "plan.yaml", *OVERRIDES, "--plugin", TOY_TASKS_PLUGIN, "--out=sweep"]
    return start_process(build_hooked_command(SHORTEN_LEASES + hook_source, *arguments), cwd=directory, **options)


@pytest.fixture(scope="module")
def expected_sweep(tmp_path_factory):
    return run_sweep(tmp_path_factory.mktemp("expected"))


@pytest.fixture
def suspended_worker(tmp_path):
    """A worker that has stopped itself while it holds the lease of point 0."""
    with start_worker(tmp_path, SUSPEND_IN_SAVE) as process:
        wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED, process)
        yield process


def assert_same_sweep(directory, expected_sweep):
    assert (directory / "results.csv").read_text() == (expected_sweep.path / "results.csv").read_text()
    sweep = gemjax.load_sweep(directory)
    for point_index in range(2):
        run = sweep.run(point_index)
        expected_run = expected_sweep.run(point_index)
        assert run.info["status"] == "finished"
        assert drop_timings(run.metrics) == drop_timings(expected_run.metrics)
        assert_same_state(run, expected_run)


def test_sweep_finishes_without_suspended_worker(expected_sweep, suspended_worker, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", LEASE_SECONDS)
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", RENEWAL_SECONDS)
    run_sweep(tmp_path / "sweep")
    expected_files = read_files(tmp_path / "sweep" / "points")
    suspended_worker.send_signal(signal.SIGCONT)
    assert suspended_worker.wait(TIMEOUT_SECONDS) == 0
    assert read_files(tmp_path / "sweep" / "points") == expected_files
    assert_same_sweep(tmp_path / "sweep", expected_sweep)


def test_continued_worker_does_not_corrupt_save_of_new_owner(expected_sweep, suspended_worker, tmp_path):
    with start_worker(tmp_path, BLOCK_IN_SAVE, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as new_owner:
        assert new_owner.stdout.readline() == "saving\n"
        suspended_worker.send_signal(signal.SIGCONT)
        wait_until((tmp_path / "sweep" / "scores" / "1.0.json").exists, suspended_worker, new_owner)
        new_owner.communicate("\n", TIMEOUT_SECONDS)
        assert wait_for_exit_statuses([new_owner, suspended_worker]) == [0, 0]
    assert_same_sweep(tmp_path / "sweep", expected_sweep)


def test_signal_stops_worker_that_has_lost_its_lease(suspended_worker, tmp_path):
    (tmp_path / "sweep" / "locks" / "0.lease").unlink()
    time.sleep(2 * RENEWAL_SECONDS)
    suspended_worker.terminate()
    suspended_worker.send_signal(signal.SIGCONT)
    assert suspended_worker.wait(TIMEOUT_SECONDS) == 128 + signal.SIGTERM
