"""Reading and evaluating a run while another process trains it and deletes its old checkpoints."""

import subprocess

import pytest
from helpers import QUICK_OVERRIDES, STEPS_PER_UPDATE, build_command, wait_until

import gemjax
from gemjax.runs.checkpoints import CheckpointStore


@pytest.fixture
def training_process(tmp_path):
    """A process that trains in `tmp_path` until the test ends, and replaces its one checkpoint after each update."""
    overrides = ["agent.kind=mlp", "train.steps=1e9", f"train.checkpoint_every={STEPS_PER_UPDATE}"]
    command = build_command("train", "dms", *QUICK_OVERRIDES, *overrides, "train.keep_checkpoints=1", "--out", tmp_path)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        yield process
        process.kill()


@pytest.mark.long
def test_evaluation_uses_the_latest_checkpoint_of_an_active_run(training_process, tmp_path):
    store = CheckpointStore(tmp_path / "checkpoints")
    wait_until(store.list_steps, training_process)
    run = gemjax.load_run(tmp_path)
    steps = [run.checkpoint().step for _ in range(30)]  # some reads overlap the deletion of their checkpoint
    wait_until(lambda: run.checkpoint().step > steps[0], training_process)

    [member] = gemjax.evaluate(run, episodes=10)["members"]

    assert member["step"] > steps[0]
    assert training_process.poll() is None
