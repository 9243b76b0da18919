"""Forked workers: their random numbers, and their lifetime relative to other processes."""

import contextlib
import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest
from helpers import SUPPORT_DIRECTORY, wait_until

from gemjax.tasks.adapters.workers import ForkedWorker, call_workers

SCENARIO_TIMEOUT_SECONDS = 120

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")


@pytest.fixture
def run_scenario(tmp_path):
    """A function that runs a scenario of `worker_scenarios.py`, and returns its exit code and its output."""
    processes = []

    def run_script(name):
        # The output goes to a file, because a process that outlives the scenario would keep a pipe open.
        output_path = tmp_path / "output.txt"
        with output_path.open("w") as output_file:
            command = [sys.executable, SUPPORT_DIRECTORY / "worker_scenarios.py", name]
            processes.append(subprocess.Popen(command, stdout=output_file, start_new_session=True))
        exit_code = processes[-1].wait(SCENARIO_TIMEOUT_SECONDS)
        return exit_code, output_path.read_text().strip()

    yield run_script
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def has_process_ended(process_id):
    try:
        return psutil.Process(process_id).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_workers_reseed_numpy_global_generator():
    np.random.seed(0)
    workers = [ForkedWorker(np.random.random) for _ in range(2)]
    numbers = call_workers(workers, [(), ()])
    for worker in workers:
        worker.kill_process()
    assert len({*numbers, np.random.random()}) == 3


def test_exit_kills_hung_worker(run_scenario):
    exit_code, worker_id = run_scenario("exit_with_hung_worker")
    assert exit_code == 0
    assert has_process_ended(int(worker_id))


def test_hung_workers_with_child_processes_end_when_parent_is_killed(run_scenario):
    exit_code, output = run_scenario("die_with_hung_workers")
    assert exit_code == -signal.SIGKILL
    first_id, second_id = map(int, output.split())
    wait_until(lambda: has_process_ended(first_id) and has_process_ended(second_id))


def test_daemonic_process_forks_worker_and_stays_daemonic(run_scenario):
    assert run_scenario("fork_from_daemonic_process") == (0, "7 True")


def test_multiprocessing_child_exits_with_open_worker(run_scenario):
    assert run_scenario("exit_child_process_with_open_worker") == (0, "0")


@pytest.mark.parametrize("scenario", ["crash_worker_that_has_child", "exit_worker_that_has_child"])
def test_worker_exit_is_reported_while_its_child_process_runs(run_scenario, scenario):
    assert run_scenario(scenario) == (0, "a fault that ended its process")


def test_worker_starts_while_thread_reads_stdin(run_scenario):
    assert run_scenario("fork_while_reading_stdin") == (0, "7")
