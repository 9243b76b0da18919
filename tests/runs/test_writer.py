"""Failed writes during training, and the ranking of checkpoints after the metric changes."""

import errno
import shutil
from unittest import mock

import jax
import orbax.checkpoint as ocp
import pytest
from helpers import (
    CHECKPOINT_OVERRIDE,
    QUICK_OVERRIDES,
    STEPS_PER_UPDATE,
    assert_same_state,
    load_quick_config,
    train_quietly,
)

import gemjax
from gemjax import cli

pytestmark = pytest.mark.shared_programs

EXTENSION_OVERRIDE = f"train.steps={8 * STEPS_PER_UPDATE}"


@pytest.mark.parametrize(
    "write_function",
    ["gemjax.runs.checkpoints.write_file_atomically", "gemjax.runs.writer.append_lines"],
    ids=["checkpoint", "log"],
)
def test_full_disk_fails_run_and_keeps_last_checkpoint(write_function, reference_run, run_copy, monkeypatch, capsys):
    monkeypatch.setattr(write_function, mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
    assert cli.main(["train", "dms", *QUICK_OVERRIDES, EXTENSION_OVERRIDE, "--out", str(run_copy)]) == 1
    assert "No space left on device" in capsys.readouterr().err
    failed_run = gemjax.load_run(run_copy)
    assert failed_run.info["status"] == "failed"
    assert_same_state(failed_run, reference_run)


def test_unreadable_new_checkpoint_prunes_nothing(run_copy, monkeypatch):
    save = ocp.Checkpointer.save

    def save_and_delete_data(checkpointer, path, **options):
        save(checkpointer, path, **options)
        shutil.rmtree(path / "ocdbt.process_0")

    monkeypatch.setattr(ocp.Checkpointer, "save", save_and_delete_data)
    with pytest.raises(gemjax.RunError, match="cannot save"):
        train_quietly(load_quick_config(EXTENSION_OVERRIDE, "train.keep_checkpoints=1"), run_copy)
    assert gemjax.load_run(run_copy).checkpoint().step == 6 * STEPS_PER_UPDATE


def test_failed_profiler_write_names_cause_and_leaves_no_file(run_copy, monkeypatch):
    # A real failure would leave jax's profiler unusable for the rest of the process.
    error = jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: host.xplane.pb; No space left on device")
    monkeypatch.setattr(jax.profiler, "trace", mock.Mock(side_effect=error))
    with pytest.raises(gemjax.RunError, match=r"cannot write to .*No space left on device"):
        gemjax.train(load_quick_config(CHECKPOINT_OVERRIDE), run_copy, progress=False, profile=True)
    assert not list(run_copy.glob("profile*"))


def find_best_logged_step(run, metric):
    return max(run.metrics, key=lambda line: line[metric])["step"]


def test_changed_metric_selects_best_checkpoint_again(tmp_path):
    # Only errors are rewarded, so the checkpoint with the highest return has the lowest accuracy.
    overrides = ["task.reward_correct=0", "task.reward_error=1", CHECKPOINT_OVERRIDE]
    run = train_quietly(load_quick_config(*overrides), tmp_path)
    assert find_best_logged_step(run, "return") != find_best_logged_step(run, "accuracy")
    assert run.checkpoint("best").step == find_best_logged_step(run, "return")

    rescored_run = train_quietly(load_quick_config(*overrides, "eval.metric=accuracy"), tmp_path)
    assert rescored_run.checkpoint("best").step == find_best_logged_step(run, "accuracy")
