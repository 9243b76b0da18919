"""Runs on two hosts: how they stop, in what order they exit, and that they resume to equal a run in one process.

Starting two processes is slow, so each fixture observes several things in one pair.
"""

import json
import signal
import sys
from collections import Counter
from types import SimpleNamespace

import psutil
import pytest
from helpers import (
    CHECKPOINT_OVERRIDE,
    QUICK_OVERRIDES,
    STEPS_PER_UPDATE,
    SUPPORT_DIRECTORY,
    TIMEOUT_SECONDS,
    TOY_TASKS_PLUGIN,
    assert_same_state,
    drop_timings,
    train_quietly,
    wait_until,
)
from process_control import is_running_after, start_hosts, start_training_hosts, wait_for_exit_statuses

import gemjax
from gemjax.runtime import hosts
from gemjax.storage.atomic_writes import read_lines

pytestmark = [pytest.mark.cpu, pytest.mark.long]

TOTAL_STEPS = 12 * STEPS_PER_UPDATE
OVERRIDES = [
    *QUICK_OVERRIDES,
    "devices=2",
    f"train.steps={TOTAL_STEPS}",
    f"eval.every={TOTAL_STEPS // 2}",
    "eval.episodes=20",
]
SPLIT_ENVS_SETTINGS = ["dms", *OVERRIDES, "seeds=1"]
SPLIT_MEMBERS_SETTINGS = ["gymnax", *OVERRIDES, "seeds=2", "task.id=Steady-toy", "task.stop=0.2", "agent.kind=mlp"]
PLUGIN_OPTIONS = [f"--plugin={TOY_TASKS_PLUGIN}", f"--plugin={SUPPORT_DIRECTORY / 'host_messages.py'}"]
START_UP_GATHER_COUNT = 4
FAILURE_TIMEOUT_SECONDS = 60  # for a process to exit after its peer has failed

KILL_FOLLOWER = """
from gemjax.runtime import hosts

if not hosts.is_leader():
    patch_before_chunks(4, lambda: signal.raise_signal(signal.SIGKILL)).start()
"""

TERMINATE_FOLLOWER = """
from gemjax.runtime import hosts

block_leader_in_save()
if not hosts.is_leader():
    patch_before_chunks(2, lambda: signal.raise_signal(signal.SIGTERM)).start()
"""

RAISE_IN_FOLLOWER = """
from gemjax.runtime import hosts

def raise_error():
    Path("failed").touch()
    raise ZeroDivisionError("in process 1")

if not hosts.is_leader():
    patch_before_call(hosts, "broadcast_json", raise_error).start()
"""


def wait_for_blocked_save(directory, processes):
    """Block until both hosts have reached the hooks of `block_leader_in_save`."""
    wait_until((directory / "host0" / "saving").exists, *processes)
    wait_until((directory / "host1" / "waiting").exists, *processes)


def list_listening_addresses(process):
    connections = psutil.Process(process.pid).net_connections()
    addresses = [connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN]
    return [address.removeprefix("::ffff:") for address in addresses]


def read_json(path):
    return json.loads(path.read_text())


def test_exception_in_follower_ends_every_process(tmp_path):
    with start_training_hosts(tmp_path, RAISE_IN_FOLLOWER, *SPLIT_ENVS_SETTINGS) as (leader, follower):
        wait_until((tmp_path / "host1" / "failed").exists)
        assert follower.wait(FAILURE_TIMEOUT_SECONDS) == 1
        assert leader.wait(FAILURE_TIMEOUT_SECONDS) != 0


@pytest.fixture(scope="module")
def killed_job(tmp_path_factory):
    """A command whose environments are split between the hosts. The follower is killed after a checkpoint."""
    job = SimpleNamespace(directory=tmp_path_factory.mktemp("split_envs"))
    arguments = [*SPLIT_ENVS_SETTINGS, CHECKPOINT_OVERRIDE, *PLUGIN_OPTIONS]
    with start_training_hosts(job.directory, KILL_FOLLOWER, *arguments) as (leader, follower):
        job.follower_status = follower.wait(TIMEOUT_SECONDS)
        job.leader_status = leader.wait(FAILURE_TIMEOUT_SECONDS)
    return job


def test_leader_fails_when_follower_is_killed(killed_job):
    assert killed_job.follower_status == -signal.SIGKILL
    assert killed_job.leader_status != 0


@pytest.fixture(scope="module")
def interrupted_job(tmp_path_factory):
    """A command with a member on each host. The follower gets SIGTERM, and again during the leader's save."""
    job = SimpleNamespace(directory=tmp_path_factory.mktemp("split_members"))
    arguments = [*SPLIT_MEMBERS_SETTINGS, *PLUGIN_OPTIONS]
    with start_training_hosts(job.directory, TERMINATE_FOLLOWER, *arguments, host="localhost") as processes:
        leader, follower = processes
        wait_for_blocked_save(job.directory, processes)
        job.listening_addresses = list_listening_addresses(leader) + list_listening_addresses(follower)
        job.has_waited_after_first_signal = is_running_after(follower, seconds=1)
        follower.send_signal(signal.SIGTERM)
        job.has_waited_after_second_signal = is_running_after(follower, seconds=1)
        (job.directory / "host0" / "released").touch()
        job.exit_statuses = wait_for_exit_statuses(processes)
    job.header = read_json(job.directory / "host0" / "run" / "run.json")
    return job


def test_all_listening_sockets_use_coordinator_interface(interrupted_job):
    assert set(interrupted_job.listening_addresses) == {"127.0.0.1"}


def test_follower_waits_for_save_despite_signals(interrupted_job):
    assert interrupted_job.has_waited_after_first_signal
    assert interrupted_job.has_waited_after_second_signal


def test_signal_to_follower_interrupts_every_process(interrupted_job):
    assert interrupted_job.exit_statuses == [128 + signal.SIGTERM] * 2
    assert interrupted_job.header["status"] == "interrupted"


def prepare_resume(directory):
    """Check that the stopped job in `directory` saved a checkpoint, and delete its call log and marker files."""
    assert list(directory.glob("host0/run/checkpoints/[0-9]*"))
    for name in ("calls.jsonl", "saving", "waiting", "released"):
        for path in directory.glob(f"host*/{name}"):
            path.unlink()


@pytest.fixture(scope="module")
def resumed_command(killed_job):
    """A command that resumes `killed_job` and finishes."""
    job = SimpleNamespace(directory=killed_job.directory, settings=SPLIT_ENVS_SETTINGS)
    prepare_resume(job.directory)
    with start_training_hosts(job.directory, "", *job.settings, *PLUGIN_OPTIONS) as processes:
        assert wait_for_exit_statuses(processes) == [0, 0]
    job.resume_calls = read_lines(job.directory / "host0" / "calls.jsonl")
    return job


@pytest.fixture(scope="module")
def resumed_script(interrupted_job):
    """A job of `train_on_host.py`, which resumes `interrupted_job` and then trains other runs."""
    job = SimpleNamespace(directory=interrupted_job.directory, settings=SPLIT_MEMBERS_SETTINGS)
    prepare_resume(job.directory)
    (job.directory / "bucket").mkdir()
    command = [sys.executable, SUPPORT_DIRECTORY / "train_on_host.py", *job.settings]
    with start_hosts(job.directory, command) as processes:
        _, follower = processes
        wait_for_blocked_save(job.directory, processes)
        job.has_waited_after_divergence = is_running_after(follower, seconds=1)
        (job.directory / "host0" / "released").touch()
        job.exit_statuses = wait_for_exit_statuses(processes)
    job.leader_outcomes = read_json(job.directory / "host0" / "outcomes.json")
    job.follower_outcomes = read_json(job.directory / "host1" / "outcomes.json")
    job.resume_calls = job.leader_outcomes["resume_calls"]
    return job


def test_train_returns_in_every_process_after_final_upload(resumed_script):
    for outcomes in (resumed_script.leader_outcomes, resumed_script.follower_outcomes):
        assert outcomes["header"]["status"] == "finished"
        assert outcomes["header"]["step"] == TOTAL_STEPS


def test_failure_in_final_save_raises_in_every_process(resumed_script):
    assert resumed_script.leader_outcomes["save_error"] == "ZeroDivisionError: in the final save"
    assert resumed_script.follower_outcomes["save_error"].startswith("RunError: process 0 failed")


def test_follower_waits_for_save_after_divergence(resumed_script):
    assert resumed_script.has_waited_after_divergence


def test_divergence_fails_every_process(resumed_script):
    assert resumed_script.exit_statuses == [1, 1]
    assert read_json(resumed_script.directory / "host0" / "diverged" / "run.json")["status"] == "failed"


@pytest.fixture(params=["resumed_command", "resumed_script"], ids=["split_envs", "split_members"])
def resumed_job(request):
    return request.getfixturevalue(request.param)


def test_resumed_run_equals_run_in_one_process(resumed_job, tmp_path):
    expected_run = train_quietly(gemjax.load_config(*resumed_job.settings, plugins=[TOY_TASKS_PLUGIN]), tmp_path)
    run = gemjax.load_run(resumed_job.directory / "host0" / "run")
    assert_same_state(run, expected_run)
    assert drop_timings(run.metrics) == drop_timings(expected_run.metrics)
    assert drop_timings(run.evaluations) == drop_timings(expected_run.evaluations)


def test_follower_writes_no_run_directory(resumed_job):
    assert not (resumed_job.directory / "host1" / "run").exists()


def test_no_host_uses_local_compilation_cache(resumed_job):
    assert not list(resumed_job.directory.glob("host*/cache/**/*-cache"))


def test_messages_have_minimum_size_for_small_state(resumed_job):
    assert max(call["byte_count"] for call in resumed_job.resume_calls) <= hosts.MIN_MESSAGE_BYTES


def test_hosts_gather_twice_per_chunk_and_once_per_evaluation(resumed_job):
    call_counts = Counter(call["name"] for call in resumed_job.resume_calls)
    expected_count = START_UP_GATHER_COUNT + 2 * call_counts["run_updates"] + call_counts["__call__"]
    assert call_counts["process_allgather"] == expected_count
