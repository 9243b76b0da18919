"""File locks and leases admit one writer to a directory."""

import errno
import fcntl
import signal
import sys
import threading
import time
from unittest import mock

import filelock
import psutil
import pytest
from helpers import TIMEOUT_SECONDS, load_quick_config, train_quietly, wait_until
from process_control import start_process

import gemjax
from gemjax.storage import leases
from gemjax.storage.atomic_writes import append_lines, write_file_atomically

pytestmark = pytest.mark.shared_programs

SHORT_LEASE_SECONDS = 0.3
SHORT_RENEWAL_SECONDS = 0.05

WRITE_AFTER_SUSPENSION = f"""
import signal, time
from pathlib import Path
from gemjax.storage import leases
from gemjax.storage.atomic_writes import append_lines

leases.LEASE_SECONDS = {SHORT_LEASE_SECONDS}
leases.RENEWAL_SECONDS = {SHORT_RENEWAL_SECONDS}
with leases.lock_directory(Path()):
    time.sleep(3 * leases.RENEWAL_SECONDS)
    signal.raise_signal(signal.SIGSTOP)
    time.sleep(5 * leases.RENEWAL_SECONDS)  # for the heartbeat to detect the expiry
    append_lines(Path("log"), [{{"step": 1}}])
"""


@pytest.fixture
def fast_renewal(monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", SHORT_RENEWAL_SECONDS)


def test_file_lock_blocks_second_writer(run_copy):
    with filelock.FileLock(run_copy / ".lock"), pytest.raises(gemjax.InputError, match="another process"):
        train_quietly(load_quick_config(), run_copy)


@pytest.mark.parametrize(
    "flock_error", [OSError(errno.ENOSYS, "Function not implemented"), None], ids=["unsupported", "node_local"]
)
def test_lease_blocks_second_writer_until_released_without_flock(flock_error, fast_renewal, run_copy, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", mock.Mock(side_effect=flock_error))
    acquired = threading.Event()
    released = threading.Event()

    def hold_directory():
        with leases.lock_directory(run_copy):
            acquired.set()
            released.wait()

    holder = threading.Thread(target=hold_directory)
    holder.start()
    try:
        assert acquired.wait(TIMEOUT_SECONDS)
        with pytest.raises(gemjax.InputError, match="another process"):
            train_quietly(load_quick_config(), run_copy)
    finally:
        released.set()
        holder.join()
    assert train_quietly(load_quick_config(), run_copy).info["status"] == "finished"


def test_expired_lease_is_acquired(fast_renewal, tmp_path, monkeypatch):
    monkeypatch.setattr(leases, "LEASE_SECONDS", SHORT_LEASE_SECONDS)
    lease_path = tmp_path / leases.LEASE_FILE_NAME
    unrenewed_lease = leases.create_lease(lease_path)
    with mock.patch.object(filelock.SoftFileLease, "_start_heartbeat"):
        unrenewed_lease.acquire()
    expired_record = lease_path.read_text()
    with leases.lock_directory(tmp_path):
        assert lease_path.read_text() != expired_record


def test_lost_lease_stops_writes_after_renewal_interval(fast_renewal, tmp_path):
    with leases.lock_directory(tmp_path):
        (tmp_path / leases.LEASE_FILE_NAME).unlink()
        time.sleep(2 * SHORT_RENEWAL_SECONDS)
        with pytest.raises(gemjax.RunError, match="taken over"):
            append_lines(tmp_path / "log", [])


@pytest.mark.parametrize(
    "write_file",
    [lambda path: append_lines(path, [{}]), lambda path: write_file_atomically(path, "stale")],
    ids=["append", "replace"],
)
def test_lost_lease_is_detected_before_next_heartbeat(write_file, tmp_path, monkeypatch):
    (tmp_path / "file").write_text("current")
    with pytest.raises(gemjax.RunError, match="taken over"), leases.lock_directory(tmp_path):
        (tmp_path / leases.LEASE_FILE_NAME).unlink()
        wake_time = time.time() + leases.LEASE_SECONDS
        monkeypatch.setattr(time, "time", lambda: wake_time)
        write_file(tmp_path / "file")
    assert (tmp_path / "file").read_text() == "current"


def test_suspended_holder_keeps_expired_lease_without_contender(tmp_path):
    with start_process([sys.executable, "-c", WRITE_AFTER_SUSPENSION], cwd=tmp_path) as holder:
        wait_until(lambda: psutil.Process(holder.pid).status() == psutil.STATUS_STOPPED, holder)
        time.sleep(2 * SHORT_LEASE_SECONDS)
        holder.send_signal(signal.SIGCONT)
        assert holder.wait(TIMEOUT_SECONDS) == 0
    assert (tmp_path / "log").read_text() == '{"step": 1}\n'
