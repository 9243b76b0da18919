"""The lease that admits one writer to a directory in a bucket."""

import json
import socket

import bucket
import pytest
from bucket import RUN_FILES, RUN_URL, inject_failures
from directory_contents import write_files
from helpers import load_quick_config, train_quietly

import gemjax
from gemjax.storage import buckets
from gemjax.storage.buckets import lease

FOREIGN_RECORD = json.dumps({"host": f"not-{socket.gethostname()}", "pid": 1, "token": "another-token"})


@pytest.fixture
def lease_path():
    return bucket.get_object_path(f"{RUN_URL}/.lease")


def test_active_lease_blocks_second_writer(monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.05)
    with buckets.lease_directory(RUN_URL), pytest.raises(gemjax.InputError, match="another process"):
        train_quietly(load_quick_config(), RUN_URL)


def test_expired_lease_is_acquired(lease_path, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0.2)
    lease_path.write_text(FOREIGN_RECORD)
    with buckets.lease_directory(RUN_URL):
        assert json.loads(lease_path.read_text())["host"] == socket.gethostname()


def test_writer_that_lost_lease_changes_no_object(lease_path, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 60)
    with pytest.raises(gemjax.RunError, match="taken over"), buckets.lease_directory(RUN_URL) as copy_path:
        lease_path.write_text(FOREIGN_RECORD)
        write_files(copy_path, RUN_FILES)
        buckets.push_changes(copy_path)
    assert bucket.list_objects() == ["lab/my runs/one/.lease"]
    assert lease_path.read_text() == FOREIGN_RECORD


def test_failed_read_does_not_free_lease(lease_path, monkeypatch):
    lease_path.write_text(FOREIGN_RECORD)
    inject_failures(monkeypatch, bucket.Bucket, "ls", pattern="")
    inject_failures(monkeypatch, bucket, "read_object", pattern="")
    with pytest.raises(gemjax.InputError, match="service unavailable"):
        train_quietly(load_quick_config(), RUN_URL)
    assert lease_path.read_text() == FOREIGN_RECORD


def test_renewal_during_ownership_check_does_not_fail_upload(monkeypatch):
    read_object = bucket.read_object

    def renew_and_read(path):
        record = json.loads(read_object(path))
        longer_record = record | {"time": f"{record['time']}0"}
        bucket.get_object_path(path).write_text(json.dumps(longer_record))
        return read_object(path)

    with buckets.lease_directory(RUN_URL) as copy_path:
        monkeypatch.setattr(bucket, "read_object", renew_and_read)
        write_files(copy_path, RUN_FILES)
        buckets.push_changes(copy_path)
        assert bucket.get_object_path(f"{RUN_URL}/checkpoints/5/index.json").exists()
