"""The output of `gemjax train`, and output to a pipe or a terminal that has been closed."""

import contextlib
import os
import pty
import signal
import subprocess

import pytest
from helpers import QUICK_OVERRIDES, TIMEOUT_SECONDS, assert_same_state, drop_timings, wait_until
from process_control import build_hooked_command, start_process

import gemjax
from gemjax import cli
from gemjax.runs.console import print_progress, print_result

PAUSE_AFTER_TWO_UPDATES = """
def pause_training():
    Path("paused").touch()
    wait_until(Path("released").exists)

patch_before_chunks(2, pause_training).start()
"""


def test_train_prints_directory_on_stdout_and_progress_on_stderr(tmp_path, capsys):
    assert cli.main(["train", "dms", *QUICK_OVERRIDES, "--out", str(tmp_path)]) == 0
    output = capsys.readouterr()
    assert output.out == f"{tmp_path}\n"
    assert "steps/s" in output.err
    assert "accuracy" in output.err


@pytest.mark.parametrize("open_channel", [os.pipe, pty.openpty], ids=["pipe", "terminal"])
@pytest.mark.parametrize(
    "print_text, redirect_stream",
    [(print_result, contextlib.redirect_stdout), (print_progress, contextlib.redirect_stderr)],
    ids=["stdout", "stderr"],
)
def test_disconnected_stream_is_redirected_to_null_device(print_text, redirect_stream, open_channel):
    reader_descriptor, writer_descriptor = open_channel()
    os.close(reader_descriptor)
    with os.fdopen(writer_descriptor, "w") as stream, redirect_stream(stream):
        print_text("text")
        assert os.path.samestat(os.fstat(writer_descriptor), os.stat(os.devnull))  # noqa: PTH116


@pytest.mark.long
def test_run_finishes_after_its_terminal_and_pipe_close(reference_run, tmp_path):
    controller, terminal = pty.openpty()
    command = build_hooked_command(PAUSE_AFTER_TWO_UPDATES, "train", "dms", *QUICK_OVERRIDES, "--out=run")
    with start_process(command, cwd=tmp_path, stdin=terminal, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        wait_until((tmp_path / "paused").exists, process)
        os.close(controller)
        process.stdout.close()
        process.send_signal(signal.SIGHUP)
        (tmp_path / "released").touch()
        assert process.wait(TIMEOUT_SECONDS) == 0
    run = gemjax.load_run(tmp_path / "run")
    assert_same_state(run, reference_run)
    assert drop_timings(run.metrics) == drop_timings(reference_run.metrics)
