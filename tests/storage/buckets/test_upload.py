"""Uploading to a bucket. A failed upload is retried, and data that remains unsent is preserved."""

import re
import shutil
import signal
from pathlib import Path
from unittest import mock

import bucket
import pytest
from bucket import RUN_FILES, RUN_URL, inject_failures, store_run_files
from directory_contents import read_files, write_files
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
from gemjax.runtime.errors import SignalInterruptError
from gemjax.storage import buckets

pytestmark = pytest.mark.shared_programs


def fail_uploads(monkeypatch, pattern, **options):
    inject_failures(monkeypatch, bucket.Bucket, "_open", pattern, **options)


def download_files():
    buckets.delete_copies()
    return read_files(buckets.fetch_copy(RUN_URL))


def find_preserved_path(message):
    """Return the path that `message` names, after the cleanup that a process exit performs."""
    buckets.delete_copies()
    return Path(re.search(r"preserved at (.+?)\. ", message)[1])


def read_preserved_files(error):
    return read_files(find_preserved_path("\n".join(error.__notes__)))


def test_deleting_local_files_deletes_no_object():
    store_run_files()
    copy_path = buckets.fetch_copy(RUN_URL)
    shutil.rmtree(copy_path / "checkpoints")
    buckets.push_changes(copy_path)
    assert download_files() == RUN_FILES


def test_training_continues_after_failed_upload(reference_run, monkeypatch):
    fail_uploads(monkeypatch, r"/state/.*", count=1)
    train_quietly(load_quick_config(CHECKPOINT_OVERRIDE), RUN_URL)
    buckets.delete_copies()
    run = gemjax.load_run(RUN_URL)
    assert run.info["status"] == "finished"
    assert_same_state(run, reference_run)


def test_command_names_preserved_copy_of_whole_run(reference_run, monkeypatch, capsys):
    fail_uploads(monkeypatch, r"/state/.*")
    assert cli.main(["train", "dms", *QUICK_OVERRIDES, CHECKPOINT_OVERRIDE, "--out", RUN_URL]) == 1
    run = gemjax.load_run(find_preserved_path(capsys.readouterr().err))
    assert run.checkpoint().step == 6 * STEPS_PER_UPDATE
    assert_same_state(run, reference_run)


def test_failed_upload_is_retried_by_later_push_of_another_path(monkeypatch):
    fail_uploads(monkeypatch, "state/d/0", count=1)
    with buckets.lease_directory(RUN_URL) as copy_path:
        write_files(copy_path, RUN_FILES | {"scores/0.0.json": b"score"})
        with mock.patch("time.monotonic", return_value=-1e6):  # so that the backoff has elapsed afterwards
            buckets.push_changes(copy_path / "checkpoints")
        buckets.push_changes(copy_path / "scores")
        assert bucket.get_object_path(f"{RUN_URL}/checkpoints/5/index.json").exists()


def test_old_checkpoint_is_kept_until_new_one_is_uploaded(monkeypatch):
    store_run_files()
    fail_uploads(monkeypatch, "9/state/d/0")
    with pytest.raises(gemjax.RunError, match="preserved at"), buckets.lease_directory(RUN_URL) as copy_path:
        buckets.schedule_deletion(copy_path / "checkpoints/5")
        (copy_path / "checkpoints/5").rename(copy_path / "checkpoints/9")
        buckets.push_changes(copy_path)
    assert download_files() == RUN_FILES


@pytest.mark.parametrize(
    "error",
    [SignalInterruptError(signal.SIGTERM), gemjax.RunError("diverged"), ZeroDivisionError()],
    ids=["signal", "run_error", "unexpected_error"],
)
def test_unsent_data_is_preserved_after_exception(error, monkeypatch):
    fail_uploads(monkeypatch, "state/d/0")
    with pytest.raises(type(error)) as raised, buckets.lease_directory(RUN_URL) as copy_path:
        write_files(copy_path, RUN_FILES)
        raise error
    assert raised.value is error
    assert read_preserved_files(error) == RUN_FILES


def test_unsent_data_is_preserved_after_signal_during_final_upload(monkeypatch):
    fail_uploads(monkeypatch, "state/d/0", error_type=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt) as raised, buckets.lease_directory(RUN_URL) as copy_path:
        write_files(copy_path, RUN_FILES)
    assert read_preserved_files(raised.value) == RUN_FILES


def test_unsent_data_is_preserved_after_lost_lease():
    with pytest.raises(gemjax.RunError, match="taken over") as raised, buckets.lease_directory(RUN_URL) as copy_path:
        bucket.get_object_path(f"{RUN_URL}/.lease").write_text('{"token": "another-token"}')
        write_files(copy_path, RUN_FILES)
        buckets.push_changes(copy_path)
    assert download_files() == {}
    assert read_preserved_files(raised.value) == RUN_FILES


def test_output_file_is_preserved_if_its_upload_fails(monkeypatch):
    fail_uploads(monkeypatch, "trials.nc")
    copy_path = buckets.fetch_copy("gs://lab/trials.nc")
    write_files(copy_path.parent, {copy_path.name: b"trials"})
    with pytest.raises(gemjax.RunError, match="preserved at") as raised:
        buckets.push_changes(copy_path)
    assert find_preserved_path(str(raised.value)).read_text() == "trials"
