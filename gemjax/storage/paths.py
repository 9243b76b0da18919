"""Converting the paths and URLs that users give to local paths that libraries accept."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gemjax.runtime.errors import InputError
from gemjax.storage import buckets

URL_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:(/|$)")  # a scheme, after pathlib has reduced `//` to `/`
SAFE_PATH_PATTERN = re.compile(r"[\w/ .-]+", re.ASCII)


def resolve_local_path(path: str | Path) -> Path:
    """Return a local path with `~` expanded, or the updated local copy of a `gs://` URL.

    Args:
        path: A local path or a URL.

    Raises:
        InputError: The bucket cannot be read, or the URL has another scheme. Such a URL would otherwise become a local
            directory named after its scheme.
    """
    if buckets.is_url(path):
        return buckets.fetch_copy(path)
    local_path = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib raises for an unknown user)
    if URL_PATTERN.match(str(local_path)) and not os.path.exists(local_path):  # noqa: PTH110
        raise InputError(
            f"{path}: the only supported URLs are gs://BUCKET/PATH. Mount the storage, or copy it afterwards."
        )
    return local_path


@contextlib.contextmanager
def open_output_directory(location: str | Path | None) -> Iterator[Path | None]:
    """Provide the local path of a run's or a sweep's output directory. One in a bucket is leased during the block.

    Args:
        location: A local path, a `gs://` URL, the local copy of such a URL, or None.

    Yields:
        The directory to write to, or None if `location` is None.

    Raises:
        InputError: The URL is not supported or not accessible, or another process is writing to it.
    """
    if location is None:
        yield None
        return
    url = buckets.replace_paths_with_urls(str(location))
    if buckets.is_url(url):
        with buckets.lease_directory(url) as copy_path:
            yield copy_path
    else:
        yield resolve_local_path(location)


@contextlib.contextmanager
def provide_sanitised_path(directory: Path) -> Iterator[Path]:
    """Provide a path to a directory without characters that a library could read as a pattern or fail to encode.

    Args:
        directory: Any directory.

    Yields:
        Its absolute path if that matches `SAFE_PATH_PATTERN`, and otherwise a temporary symbolic link to it.
    """
    directory = directory.resolve()
    if SAFE_PATH_PATTERN.fullmatch(str(directory)):
        yield directory
        return
    with tempfile.TemporaryDirectory(prefix="gemjax-") as temporary_directory:
        link = Path(temporary_directory, "directory")
        link.symlink_to(directory)
        yield link
