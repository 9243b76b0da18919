"""Handling of SIGINT and SIGTERM during training: they are deferred to the end of a chunk, unless the chunk hangs."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from types import FrameType

from gemjax.runtime.backend import start_daemon_thread
from gemjax.runtime.errors import SignalInterruptError

MIN_TIMEOUT_SECONDS = 10.0
POLL_SECONDS = 0.1


class HungCallError(SignalInterruptError):
    """A call did not return within the timeout after a signal, and was abandoned."""


class DeferredSignals:
    """Records the latest signal, so that the training loop can act on it between chunks.

    Attributes:
        signal_number: The number of the latest signal, or 0 if there has been none.
    """

    def __init__(self) -> None:
        """Start with no signal recorded. Handlers are installed separately, by `install_handlers`."""
        self.signal_number = 0
        self._longest_call_seconds = 0.0

    @contextlib.contextmanager
    def install_handlers(self) -> Iterator[None]:
        """Record SIGINT and SIGTERM inside this context, and restore the previous handlers on exit.

        Only the main thread can install signal handlers, so on any other thread this has no effect.
        """
        previous_handlers = {}
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                previous_handlers[signal_number] = signal.signal(signal_number, self._record_signal)
        try:
            yield
        finally:
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler)

    def _record_signal(self, signal_number: int, frame: FrameType | None) -> None:
        self.signal_number = signal_number

    def call_with_timeout[Result](self, function: Callable[[], Result]) -> Result:
        """Call a function, with a timeout that starts only when a signal arrives.

        The timeout is `MIN_TIMEOUT_SECONDS`, or twice the duration of the longest earlier call if that is more.

        Args:
            function: The function to call, on a daemon thread.

        Returns:
            The function's result.

        Raises:
            HungCallError: If the timeout expires. The function keeps running on its thread.
        """
        start_time = time.monotonic()
        timeout = max(MIN_TIMEOUT_SECONDS, 2 * self._longest_call_seconds)
        deadline = math.inf
        future = start_daemon_thread(function)
        while not futures.wait([future], POLL_SECONDS).done:
            if self.signal_number:
                deadline = min(deadline, time.monotonic() + timeout)
            if time.monotonic() > deadline:
                raise HungCallError(
                    self.signal_number, f"interrupted; the environment did not respond within {timeout:.0f} s"
                )
        self._longest_call_seconds = max(self._longest_call_seconds, time.monotonic() - start_time)
        return future.result()
