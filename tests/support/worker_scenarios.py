"""Scenarios for `ForkedWorker` that need a process of their own. The command's argument names the function to run."""

import importlib.util
import multiprocessing
import os
import select
import signal
import sys
import threading
import time
from pathlib import Path

import gemjax


def import_workers_module():
    """Import the module from its file, because importing the package `gemjax.tasks` would import jax."""
    path = Path(gemjax.__file__).parent / "tasks" / "adapters" / "workers.py"
    spec = importlib.util.spec_from_file_location("workers", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


workers = import_workers_module()
HANG_SECONDS = 600
FORK_CONTEXT = multiprocessing.get_context("fork")
open_workers = []  # keeps workers from being garbage-collected before exit


def start_worker(handler):
    open_workers.append(workers.ForkedWorker(handler))
    return open_workers[-1]


def call_worker(worker, *message):
    worker.send_message(*message)
    return worker.receive_result()


def start_sleeping_process():
    process = FORK_CONTEXT.Process(target=time.sleep, args=(HANG_SECONDS,))
    process.start()
    return process.pid


def start_hung_worker(has_child):
    """Return the process id of a worker that is blocked in its handler."""

    def handle_message():
        if has_child:
            start_sleeping_process()
        sender.send(os.getpid())
        time.sleep(HANG_SECONDS)

    receiver, sender = FORK_CONTEXT.Pipe(duplex=False)
    start_worker(handle_message).send_message()
    return receiver.recv()


def exit_with_hung_worker():
    print(start_hung_worker(has_child=False))


def die_with_hung_workers():
    process_ids = [start_hung_worker(has_child=True) for _ in range(2)]
    print(*process_ids, flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def call_new_worker():
    return call_worker(start_worker(lambda: 7)), multiprocessing.current_process().daemon


def fork_from_daemonic_process():
    with FORK_CONTEXT.Pool(1) as pool:
        print(*pool.apply(call_new_worker))


def exit_child_process_with_open_worker():
    process = FORK_CONTEXT.Process(target=call_new_worker)
    process.start()
    process.join()
    print(process.exitcode)


def end_worker_that_has_child(exit_function):
    worker = start_worker(lambda should_exit: exit_function(1) if should_exit else start_sleeping_process())
    call_worker(worker, False)
    try:
        call_worker(worker, True)
    except workers.WorkerError as error:
        print(error)


def crash_worker_that_has_child():
    end_worker_that_has_child(os._exit)


def exit_worker_that_has_child():
    end_worker_that_has_child(sys.exit)


def fork_while_reading_stdin():
    reader, writer = os.pipe()
    os.dup2(reader, sys.stdin.fileno())
    threading.Thread(target=sys.stdin.readline, daemon=True).start()
    # Once the thread has consumed an incomplete line, it holds the lock of `sys.stdin` and waits for the rest.
    os.write(writer, b"x")
    while select.select([reader], [], [], 0)[0]:
        time.sleep(0.005)
    print(call_worker(start_worker(lambda: 7)), flush=True)
    os._exit(0)  # a normal exit would wait for that lock


if __name__ == "__main__":
    globals()[sys.argv[1]]()
