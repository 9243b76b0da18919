"""A plugin that mocks Cloud Storage. Each object is a file in the directory that the variable `BUCKET` names.

As in a real bucket, a directory is only a prefix of object names, and an object cannot be appended to or renamed.
"""

import io
import itertools
import math
import os
import re
from pathlib import Path
from urllib.parse import quote, unquote

import fsspec

RUN_URL = "gs://lab/my runs/one"
RUN_FILES = {"run.json": b"{}", "checkpoints/5/index.json": b"index", "checkpoints/5/state/d/0": b"weights"}
"""The least that the bucket code treats as a run with a checkpoint."""


def get_object_path(name):
    """Return the file that holds the object `name`, which is a URL with or without `gs://`."""
    return Path(os.environ["BUCKET"], quote(name.removeprefix("gs://"), safe=""))


def list_objects():
    files = Path(os.environ["BUCKET"]).iterdir()
    return sorted(unquote(file.name) for file in files if not file.name.startswith("."))


def read_object(name):
    return get_object_path(name).read_bytes()


def store_run_files():
    for name, data in RUN_FILES.items():
        get_object_path(f"{RUN_URL}/{name}").write_bytes(data)


def inject_failures(monkeypatch, owner, name, pattern, count=math.inf, error_type=OSError):
    """Make `owner.name` raise `error_type` on its first `count` calls for a path that ends with the regex `pattern`."""
    function = getattr(owner, name)
    match_indices = itertools.count()

    def call_or_fail(*args, **options):
        path = next(argument for argument in args if isinstance(argument, str))
        if re.search(f"({pattern})$", path) and next(match_indices) < count:
            raise error_type("service unavailable")
        return function(*args, **options)

    monkeypatch.setattr(owner, name, call_or_fail)


class Upload(io.BytesIO):
    """A file that becomes the object `path` atomically when it is closed."""

    def __init__(self, path):
        super().__init__()
        self.path = path

    def close(self):
        if not self.closed:
            partial_path = get_object_path(f".{os.getpid()}-{id(self)}")
            partial_path.write_bytes(self.getvalue())
            partial_path.replace(get_object_path(self.path))
        super().close()


class Bucket(fsspec.AbstractFileSystem):
    protocol = ("gs", "gcs")

    def ls(self, path, detail=True, **options):
        path = self._strip_protocol(path)
        child_depth = path.count("/") + 2
        entries = {}
        for name in list_objects():
            if f"{name}/".startswith(f"{path}/"):
                child = "/".join(name.split("/")[:child_depth])
                entries[child] = {"name": child, "size": 0, "type": "file" if child == name else "directory"}
        if not entries:
            raise FileNotFoundError(path)
        return list(entries.values() if detail else entries)

    def _open(self, path, mode="rb", **options):
        assert mode in ("rb", "wb")
        assert not self.dircache.use_listings_cache
        if mode == "wb":
            return Upload(path)
        size = get_object_path(path).stat().st_size  # as in gcsfs, the size and the bytes are separate requests
        return io.BytesIO(read_object(path)[:size])

    def cat_file(self, path, **options):
        return read_object(path)

    def get_file(self, path, local_path, **options):
        Path(local_path).write_bytes(read_object(path))

    def rm_file(self, path):
        get_object_path(path).unlink()


for protocol in Bucket.protocol:
    fsspec.register_implementation(protocol, Bucket, clobber=True)
