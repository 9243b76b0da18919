"""Resuming a run: after it finished, was killed, lost checkpoints, or moved to other devices."""

import json
import os
import shutil
import signal

import chex
import pytest
from helpers import (
    CHECKPOINT_OVERRIDE,
    QUICK_OVERRIDES,
    STEPS_PER_UPDATE,
    TIMEOUT_SECONDS,
    assert_same_state,
    drop_timings,
    load_quick_config,
    run_command,
    train_quietly,
)
from process_control import build_hooked_command, start_process

import gemjax

SHORT_RUN_OVERRIDE = f"train.steps={2 * STEPS_PER_UPDATE}"
LAST_CHECKPOINT = f"checkpoints/{6 * STEPS_PER_UPDATE}"

KILL_IN_SECOND_SAVE = """
from gemjax.runs import checkpoints
patch_before_call(checkpoints, "write_file_atomically", lambda: signal.raise_signal(signal.SIGKILL), 1).start()
"""


def assert_same_run(run, expected_run):
    assert_same_state(run, expected_run)
    assert drop_timings(run.metrics) == drop_timings(expected_run.metrics)


def test_extended_run_equals_uninterrupted_run(reference_run, tmp_path):
    train_quietly(load_quick_config(SHORT_RUN_OVERRIDE), tmp_path)
    assert_same_run(train_quietly(load_quick_config(), tmp_path), reference_run)


def flip_bit(checkpoint_path):
    data_path = find_largest_data_file(checkpoint_path)
    data = bytearray(data_path.read_bytes())
    data[len(data) // 2] ^= 1
    data_path.write_bytes(data)


def truncate_data(checkpoint_path):
    data_path = find_largest_data_file(checkpoint_path)
    os.truncate(data_path, data_path.stat().st_size // 2)


def delete_index(checkpoint_path):
    (checkpoint_path / "index.json").unlink()


def find_largest_data_file(checkpoint_path):
    return max(checkpoint_path.rglob("d/*"), key=lambda path: path.stat().st_size)


@pytest.fixture(params=[flip_bit, truncate_data, delete_index])
def corrupt_checkpoint_path(request, run_copy):
    """The path of the last checkpoint of `run_copy`, after it has been corrupted."""
    request.param(run_copy / LAST_CHECKPOINT)
    return run_copy / LAST_CHECKPOINT


def test_reader_skips_corrupt_checkpoint_without_moving_it(corrupt_checkpoint_path, run_copy):
    assert gemjax.load_run(run_copy).checkpoint().step == 4 * STEPS_PER_UPDATE
    assert corrupt_checkpoint_path.exists()


def test_resume_quarantines_corrupt_checkpoint(corrupt_checkpoint_path, run_copy, reference_run, logged_warnings):
    resumed_run = train_quietly(load_quick_config(CHECKPOINT_OVERRIDE), run_copy)
    assert any("damaged" in warning for warning in logged_warnings)
    assert list(corrupt_checkpoint_path.with_suffix(".damaged").iterdir())
    assert_same_run(resumed_run, reference_run)


def test_run_without_checkpoints_is_refused_and_keeps_its_log(reference_run, run_copy):
    shutil.rmtree(run_copy / "checkpoints")
    with pytest.raises(gemjax.InputError, match="checkpoints are missing"):
        train_quietly(load_quick_config(), run_copy)
    assert gemjax.load_run(run_copy).metrics == reference_run.metrics


def test_log_lines_after_last_checkpoint_are_superseded(reference_run, run_copy):
    shutil.rmtree(run_copy / LAST_CHECKPOINT)
    train_quietly(load_quick_config(CHECKPOINT_OVERRIDE), run_copy)
    original_lines = (reference_run.path / "metrics.jsonl").read_text().splitlines(keepends=True)
    assert (run_copy / "metrics.superseded.jsonl").read_text() == original_lines[-1]


@pytest.mark.long
def test_run_killed_during_save_resumes_exactly(reference_run, tmp_path):
    arguments = ["train", "dms", *QUICK_OVERRIDES, CHECKPOINT_OVERRIDE, "--out", tmp_path]
    with start_process(build_hooked_command(KILL_IN_SECOND_SAVE, *arguments)) as process:
        assert process.wait(TIMEOUT_SECONDS) == -signal.SIGKILL
    assert list(tmp_path.glob("checkpoints/*.partial"))
    assert gemjax.load_run(tmp_path).checkpoint().step == 2 * STEPS_PER_UPDATE
    assert_same_run(train_quietly(load_quick_config(CHECKPOINT_OVERRIDE), tmp_path), reference_run)


@pytest.fixture(scope="module")
def resharded_run(tmp_path_factory):
    """The reference run, started on four devices, moved to another directory, and finished on two devices."""
    directory = tmp_path_factory.mktemp("resharded")
    train_quietly(load_quick_config("devices=4", SHORT_RUN_OVERRIDE), directory / "original")
    moved_path = shutil.move(directory / "original", directory / "moved")
    return train_quietly(load_quick_config("devices=2"), moved_path)


@pytest.mark.cpu
@pytest.mark.long
def test_moved_run_resumes_on_fewer_devices(resharded_run, reference_run):
    assert resharded_run.info["devices"]["count"] == 2
    chex.assert_trees_all_close(resharded_run.brain(), reference_run.brain(), atol=1e-4)


@pytest.mark.cpu
@pytest.mark.long
def test_sharded_run_has_same_evaluation_on_one_device(resharded_run):
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    result = run_command("eval", resharded_run.path, "--json", "--episodes=50", env=env)
    assert json.loads(result.stdout) == gemjax.evaluate(resharded_run, episodes=50)
