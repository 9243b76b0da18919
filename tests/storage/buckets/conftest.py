"""Every test in this directory has an empty mock bucket, without delays."""

import tempfile

import bucket  # noqa: F401 (importing it replaces the real client)
import pytest

from gemjax.storage import buckets


@pytest.fixture(autouse=True)
def empty_bucket(tmp_path, tmp_path_factory):
    (tmp_path / "bucket").mkdir()
    with pytest.MonkeyPatch.context() as monkeypatch:  # the fixture `monkeypatch` would disable shared programs
        monkeypatch.setenv("BUCKET", str(tmp_path / "bucket"))
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("gemjax.storage.buckets.lease.SETTLING_SECONDS", 0.01)
        monkeypatch.setattr("gemjax.storage.buckets.client.RETRY_DELAYS_SECONDS", (0, 0))
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("tmpdir")))
        yield
        buckets.delete_copies()
