"""Leases that admit one writer at a time to a directory, on any file system.

A cluster's file system may not support `flock`, or may apply it only within each node. A writer therefore holds a
lease: a file that it creates exclusively, and whose modification time it renews every `RENEWAL_SECONDS`. If the holder
dies, a process on the same host can acquire the lease at once, and one on another host after `LEASE_SECONDS`.

A suspended holder can lose its lease, so every write calls `verify_held_leases` immediately before it takes effect.
"""

import contextlib
import errno
import itertools
import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import filelock

from gemjax.runtime.errors import InputError, RunError

logger = logging.getLogger("gemjax")

LEASE_SECONDS = 30  # a lease that is not renewed for this long expires
RENEWAL_SECONDS = 3
POLL_SECONDS = 0.2  # the interval between attempts to acquire a lease
LOCK_FILE_NAME = ".lock"
LEASE_FILE_NAME = ".lease"
FLOCK_UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class LeaseLostError(RunError):
    """Another process acquired a lease that this process held."""


@dataclass(eq=False)
class HeldLease:
    """A lease that this process has acquired.

    Attributes:
        lease: The lease, whose heartbeat thread renews it.
        token: The string in the lease file that identifies this acquisition.
        verified_time: When ownership was last confirmed. It is wall-clock time, since the monotonic clock stops while
            the machine sleeps.
    """

    lease: filelock.SoftFileLease
    token: str | None
    verified_time: float

    def verify_ownership(self) -> None:
        """Check that the lease file still has this process's token. The file is read once per `RENEWAL_SECONDS`.

        The heartbeat thread detects a loss too late: after a suspension, the writing thread may run first.

        Raises:
            LeaseLostError: The file is missing or has another owner.
        """
        now = time.time()
        if abs(now - self.verified_time) < RENEWAL_SECONDS:
            return
        path = Path(self.lease.lock_file)
        if not self._has_token(path) or (self.lease.compromise and not self._try_reacquire()):
            raise LeaseLostError(f"another process has taken over {path.parent}, so this one stops.")
        self.verified_time = now

    def _has_token(self, path: Path) -> bool:
        """Return whether the file contains `token`. `lease.owner` would report a failed read as having no owner."""
        try:
            return str(self.token).encode() in path.read_bytes()
        except FileNotFoundError:
            return False

    def _try_reacquire(self) -> bool:
        """Return whether a lease that expired during a suspension was acquired again, which restarts its heartbeat."""
        self.lease.release()
        try:
            self.lease.acquire(0)
        except filelock.Timeout:
            return False
        self.token = self.lease.token
        return True


_held_leases: set[HeldLease] = set()


def create_lease(path: Path) -> filelock.SoftFileLease:
    """Create a lease object, without acquiring it.

    Args:
        path: The lease file.

    Returns:
        The lease. Use the same object for every attempt, because it times how long the holder has not renewed the file.
    """
    return filelock.SoftFileLease(path, lease_duration=LEASE_SECONDS, heartbeat_interval=RENEWAL_SECONDS)


@contextlib.contextmanager
def hold_lease(lease: filelock.SoftFileLease, timeout: float = -1) -> Iterator[None]:
    """Hold a lease during the block, and include it in `verify_held_leases`.

    Args:
        lease: The result of `create_lease`.
        timeout: How many seconds to wait for the lease. A negative value waits indefinitely.

    Raises:
        filelock.Timeout: Another process still holds the lease after `timeout`.
        LeaseLostError: The block failed after the lease was lost. This replaces the block's own error, whose likely
            cause is that the new owner changed the files.
    """
    start_time = time.time()
    with lease.acquire(timeout):
        held_lease = HeldLease(lease, lease.token, verified_time=start_time)
        _held_leases.add(held_lease)
        try:
            yield
        except Exception:
            held_lease.verify_ownership()
            raise
        finally:
            _held_leases.discard(held_lease)


def verify_held_leases() -> None:
    """Check every lease that this process holds.

    Raises:
        LeaseLostError: One of them has been lost.
    """
    for held_lease in list(_held_leases):
        held_lease.verify_ownership()


@contextlib.contextmanager
def lock_directory(directory: Path, is_leased: bool = False) -> Iterator[None]:
    """Hold a directory's file lock and its lease during the block.

    Args:
        directory: An existing directory.
        is_leased: Whether the caller holds another lease that covers the directory, as a sweep worker does. Only the
            file lock is then acquired.

    Raises:
        InputError: Another process is writing to the directory.
    """
    with contextlib.ExitStack() as stack:
        try:
            if is_leased and not (directory / LEASE_FILE_NAME).exists():
                # Only a sweep worker that lost the caller's lease, and may be suspended, can still lock this file.
                (directory / LOCK_FILE_NAME).unlink(missing_ok=True)
            _acquire_file_lock(directory / LOCK_FILE_NAME, stack)
            if not is_leased:
                _acquire_lease(directory / LEASE_FILE_NAME, stack)
        except filelock.Timeout:
            raise InputError(
                f"{directory} is being written by another process. Wait for it, or choose another --out."
            ) from None
        yield


def _acquire_file_lock(path: Path, stack: contextlib.ExitStack) -> None:
    """Hold `flock` on `path`, if supported. Unlike a lease, it detects a holder at once, even a suspended one."""
    try:
        stack.enter_context(filelock.FileLock(path, timeout=0, fallback_to_soft=False))
    except OSError as error:
        if error.errno not in FLOCK_UNSUPPORTED_ERRNOS:
            raise


def _acquire_lease(path: Path, stack: contextlib.ExitStack) -> None:
    """Wait until the lease is free or has expired, and hold it. Raise `filelock.Timeout` if its holder renews it."""
    lease = create_lease(path)
    modification_times = set()
    warning_attempt = round(2 * RENEWAL_SECONDS / POLL_SECONDS)  # the holder has then missed two renewals
    for attempt in itertools.count():
        if attempt == warning_attempt:
            logger.warning(
                "%s: the previous writer is not renewing its lease. Waiting up to %d seconds for it to expire.",
                path.parent,
                LEASE_SECONDS,
            )
        try:
            stack.enter_context(hold_lease(lease, timeout=0))
        except filelock.Timeout:
            with contextlib.suppress(FileNotFoundError):
                modification_times.add(path.stat().st_mtime_ns)
            if len(modification_times) > 1:
                raise
            time.sleep(POLL_SECONDS)
        else:
            return
