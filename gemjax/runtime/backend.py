"""Process-wide set-up of jax, and helpers for threads that run compiled code.

`configure_jax` must be called before gymnax is imported, because that import starts the jax backend.
"""

import contextlib
import ctypes
import functools
import os
import platform
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import platformdirs

from gemjax.runtime.resources import count_usable_cores

MAX_CACHE_BYTES = 2**30
"""The size limit of the compilation cache on disk."""

MIN_CACHED_COMPILE_SECONDS = 0.2
"""A program that compiles in less time than this is not written to the compilation cache."""

MAX_CPU_DEVICES = 256
"""The limit on CPU devices where they outnumber the cores. Each uses threads, and XLA crashes if it runs out."""


def configure_jax(devices: object = "auto") -> None:
    """Expose CPU cores as devices, enable the compilation cache, and disable preallocation of GPU memory.

    Options that the user has set are left unchanged. XLA barely parallelises operations as small as gemjax's, so a
    core does more work as a device of its own than as a thread.

    Args:
        devices: The `devices` setting, which need not have been validated. There is one CPU device for each usable
            core. An integer above the core count requests that many instead, up to `MAX_CPU_DEVICES`.
    """
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    _configure_cpu_devices(devices)
    _configure_compilation_cache()


def _configure_cpu_devices(devices: object) -> None:
    """Set the number of CPU devices, unless the user has set it or the backend has started."""
    import jax

    if jax.config.values["jax_num_cpu_devices"] >= 0 or "device_count" in os.environ.get("XLA_FLAGS", ""):
        return
    requested_count = min(devices, MAX_CPU_DEVICES) if isinstance(devices, int) else 1
    with contextlib.suppress(RuntimeError):  # raised if the backend has started, which fixes its devices
        jax.config.update("jax_num_cpu_devices", max(count_usable_cores(), requested_count))


def _configure_compilation_cache() -> None:
    """Give the cache a default directory, and disable a local cache in a multi-host run."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("gemjax") / "xla"))
        jax.config.update("jax_compilation_cache_max_size", MAX_CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", MIN_CACHED_COMPILE_SECONDS)
    # In a multi-host run only the first host writes to its cache. If it had a cache hit and the others a miss, they
    # would block forever in XLA's shared autotuning. Only a cache in a bucket is certain to be shared by all hosts.
    if jax.distributed.is_initialized() and "://" not in jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_enable_compilation_cache", False)


def force_single_precision[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Decorate a function so that it runs with `jax_enable_x64` off.

    Tasks, agents and checkpoints are 32-bit, even in a program that has enabled 64-bit types for its own use.

    Args:
        function: A function that traces or runs jax code.

    Returns:
        A function with the same signature.
    """

    @functools.wraps(function)
    def call_in_single_precision(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        import jax

        with jax.enable_x64(False):
            return function(*args, **kwargs)

    return call_in_single_precision


@contextlib.contextmanager
def open_thread_pool(thread_count: int) -> Iterator[ThreadPoolExecutor]:
    """Open a thread pool that does not wait for its running tasks on exit.

    Compiled code cannot be cancelled, so waiting for it would delay an interrupt.

    Args:
        thread_count: The maximum number of threads.

    Yields:
        The pool. Tasks that have not started are cancelled on exit.
    """
    pool = ThreadPoolExecutor(thread_count)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def start_daemon_thread[Result](function: Callable[[], Result]) -> Future[Result]:
    """Call a function on a thread that, unlike an executor's, is not joined when the interpreter exits.

    Args:
        function: The function to call, without arguments.

    Returns:
        A future that receives the function's result or exception.
    """
    future: Future[Result] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    return future


def is_cpu_backend() -> bool:
    """Return whether jax's default backend is the CPU.

    Callers use this to structure their work: a CPU is fastest with a loop over small batches, and an accelerator with
    one large batch.
    """
    import jax

    return jax.default_backend() == "cpu"


def release_memory() -> None:
    """Release freed heap memory to the operating system.

    A compilation frees hundreds of megabytes, which glibc would otherwise keep for the whole run.
    """
    library_name, _ = platform.libc_ver()
    if library_name == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
