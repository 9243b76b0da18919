"""Starting child processes that are killed when a test ends: single commands, and the two hosts of a run."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from helpers import SUPPORT_DIRECTORY, TIMEOUT_SECONDS, build_command

HOOK_IMPORTS = """
import signal
from pathlib import Path
from helpers import wait_until
from training_hooks import block_leader_in_save, patch_before_call, patch_before_chunks
"""

# A child inherits ignored signals: SIGINT from a background shell, and SIGHUP from an earlier call of `cli.main`.
COMMAND_SETUP = """
from gemjax import cli
from gemjax.runtime import backend

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
backend.configure_jax()
"""


def build_hooked_command(hook_source, *arguments):
    """Return a command that runs the Python code `hook_source`, and then `gemjax` with `arguments`."""
    program = "\n".join([HOOK_IMPORTS, COMMAND_SETUP, hook_source, "cli.run_program()"])
    return [sys.executable, "-c", program, *map(str, arguments)]


@contextlib.contextmanager
def start_process(command, env=os.environ, **options):
    """Start `command` in a new process group, which is killed on exit. It can import the modules in this directory."""
    import_paths = [str(SUPPORT_DIRECTORY), *filter(None, [env.get("PYTHONPATH")])]
    env = {**env, "PYTHONPATH": os.pathsep.join(import_paths)}
    with subprocess.Popen(command, env=env, start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_for_exit_statuses(processes):
    return [process.wait(TIMEOUT_SECONDS) for process in processes]


def is_running_after(process, seconds):
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is None


@contextlib.contextmanager
def reserve_port():
    """Yield a loopback port that no other program can use, and that refuses connections."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        yield reserved_socket.getsockname()[1]


@contextlib.contextmanager
def start_hosts(directory, command, host="127.0.0.1"):
    """Start `command` as a leader and a follower, with the options that connect them.

    As on hosts without a shared disk, process N has its own working directory and cache, in `directory / "hostN"`.
    """
    with reserve_port() as port:
        cluster_options = [f"--coordinator={host}:{port}", "--processes=2"]
    shared_env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    shared_env |= {"JAX_NUM_CPU_DEVICES": "1", "BUCKET": str(directory / "bucket")}
    # matplotlib would take seconds to index the fonts again in each host's cache.
    shared_env.setdefault("MPLCONFIGDIR", str(Path(os.environ["XDG_CACHE_HOME"], "matplotlib")))
    with contextlib.ExitStack() as stack:
        processes = []
        for process_id in range(2):
            host_directory = directory / f"host{process_id}"
            host_directory.mkdir(exist_ok=True)
            env = shared_env | {"XDG_CACHE_HOME": str(host_directory / "cache")}
            host_command = [*command, *cluster_options, f"--process-id={process_id}"]
            processes.append(stack.enter_context(start_process(host_command, env, cwd=host_directory)))
        yield processes


def start_training_hosts(directory, hook_source, *arguments, host="127.0.0.1"):
    """Run `gemjax train` on two hosts, into `host0/run`. Each executes `hook_source` once it is connected."""
    hook_plugin = directory / "hooks.py"
    hook_plugin.write_text(HOOK_IMPORTS + hook_source)
    command = build_command("train", *arguments, "--out=run", "--plugin", hook_plugin)
    return start_hosts(directory, command, host)
