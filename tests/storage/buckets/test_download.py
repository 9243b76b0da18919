"""Downloading from a bucket. A failed request is retried or reported, and never counts as a missing object."""

from pathlib import Path

import bucket
import pytest
from bucket import RUN_FILES, RUN_URL, inject_failures, store_run_files
from directory_contents import read_files
from helpers import load_quick_config, train_quietly

import gemjax
from gemjax.storage import buckets

READ_REQUESTS = [
    pytest.param(bucket.Bucket, "ls", "my runs", id="parent_listing"),
    pytest.param(bucket.Bucket, "ls", "one", id="run_listing"),
    pytest.param(bucket.Bucket, "ls", "checkpoints", id="checkpoint_listing"),
    pytest.param(bucket.Bucket, "ls", "state/d", id="state_listing"),
    pytest.param(bucket, "read_object", "state/d/0", id="download"),
]


@pytest.mark.parametrize("owner, name, pattern", READ_REQUESTS)
def test_persistent_read_failure_is_reported(owner, name, pattern, monkeypatch):
    store_run_files()
    inject_failures(monkeypatch, owner, name, pattern)
    with pytest.raises(gemjax.InputError, match=r"cannot read it.*service unavailable"):
        buckets.fetch_copy(RUN_URL)


@pytest.mark.parametrize("owner, name, pattern", READ_REQUESTS)
def test_transient_read_failure_is_retried(owner, name, pattern, monkeypatch):
    store_run_files()
    inject_failures(monkeypatch, owner, name, pattern, count=2)
    assert read_files(buckets.fetch_copy(RUN_URL)) == RUN_FILES


def test_listed_object_that_is_never_found_is_reported(monkeypatch):
    store_run_files()
    inject_failures(monkeypatch, bucket, "read_object", "state/d/0", error_type=FileNotFoundError)
    with pytest.raises(gemjax.InputError, match="cannot read it"):
        buckets.fetch_copy(RUN_URL)


def test_checkpoint_replaced_during_download_is_listed_again(monkeypatch):
    store_run_files()
    read_object = bucket.read_object

    def replace_checkpoint_and_read(path):
        if path.endswith("5/state/d/0"):
            for name in bucket.list_objects():
                bucket.get_object_path(name).rename(bucket.get_object_path(name.replace("/5/", "/9/")))
        return read_object(path)

    monkeypatch.setattr(bucket, "read_object", replace_checkpoint_and_read)
    expected_files = {name.replace("/5/", "/9/"): data for name, data in RUN_FILES.items()}
    assert read_files(buckets.fetch_copy(RUN_URL)) == expected_files


def test_loading_config_from_parent_directory_keeps_copy_of_run():
    store_run_files()
    copy_path = buckets.fetch_copy(RUN_URL)
    bucket.get_object_path("lab/my runs/config.yaml").write_text("extends: dms")
    assert gemjax.load_config("gs://lab/my runs/config.yaml") == gemjax.load_config("dms")
    assert read_files(copy_path) == RUN_FILES


def test_unrelated_directory_is_neither_downloaded_nor_written():
    bucket.get_object_path(f"{RUN_URL}/data/large.bin").write_bytes(b"unrelated")
    with pytest.raises(gemjax.InputError, match="not a run directory"):
        train_quietly(load_quick_config(), RUN_URL)
    assert bucket.list_objects() == ["lab/my runs/one/data/large.bin"]
    assert not list(buckets.get_copy_path(RUN_URL).rglob("*.bin"))


@pytest.mark.parametrize(
    "url", ["gs:///", "gs://lab/../x", Path("gs://lab/a/../b")], ids=["no_bucket", "parent_component", "path_object"]
)
def test_malformed_url_is_refused(url):
    with pytest.raises(gemjax.InputError, match="gs://BUCKET/PATH"):
        train_quietly(load_quick_config(), url)
