"""SIGINT and SIGTERM during `gemjax train`."""

import signal
import subprocess
import time

import pytest
from helpers import (
    QUICK_OVERRIDES,
    STEPS_PER_UPDATE,
    assert_same_state,
    drop_timings,
    load_quick_config,
    train_quietly,
    wait_until,
)
from process_control import build_hooked_command, start_process
from training_hooks import patch_before_chunks

import gemjax
from gemjax import cli
from gemjax.runs import loop

# Replaces the initialisation program with one that never returns, and skips the compilation of the training step.
RUN_INFINITE_LOOP = """
import jax
from gemjax.training.initialisation import Initialiser
from gemjax.training.trainer import Trainer

def create_members(*args):
    program = jax.jit(lambda: jax.lax.while_loop(lambda x: x < 2, jax.numpy.cos, 0.0)).lower().compile()
    Path("started").touch()
    program().block_until_ready()

Initialiser.create_members = create_members
Trainer.compiled_program = None
"""


@pytest.mark.shared_programs
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM], ids=["sigint", "sigterm"])
def test_signal_saves_checkpoint_that_resumes_exactly(signal_number, reference_run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(loop, "CHUNK_SECONDS", 0)  # one update per chunk, so the run stops inside a logging interval
    with patch_before_chunks(2, lambda: signal.raise_signal(signal_number)):
        exit_status = cli.main(["train", "dms", *QUICK_OVERRIDES, "--out", str(tmp_path)])
    assert exit_status == 128 + signal_number
    assert "is saved" in capsys.readouterr().err
    interrupted_run = gemjax.load_run(tmp_path)
    assert interrupted_run.info["status"] == "interrupted"
    assert interrupted_run.metrics[-1]["step"] <= interrupted_run.checkpoint().step < 6 * STEPS_PER_UPDATE

    resumed_run = train_quietly(load_quick_config(), tmp_path)
    assert_same_state(resumed_run, reference_run)
    assert drop_timings(resumed_run.metrics) == drop_timings(reference_run.metrics)


@pytest.mark.long
def test_sigint_exits_during_compiled_code_that_never_returns(tmp_path):
    command = build_hooked_command(RUN_INFINITE_LOOP, "train", "dms", *QUICK_OVERRIDES, "--out=run")
    with start_process(command, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        wait_until((tmp_path / "started").exists, process)
        time.sleep(0.2)  # for the program to start running
        process.send_signal(signal.SIGINT)
        _, stderr = process.communicate(timeout=60)
    assert stderr.endswith("gemjax: interrupted\n")
    assert process.returncode == 128 + signal.SIGINT
