"""This process's local copies of paths in buckets, and the record of which files match their bucket."""

import os
import re
import tempfile
from pathlib import Path

from gemjax.runtime.errors import InputError

type FileVersion = tuple[int, int]
"""A file's size in bytes and its modification time in nanoseconds."""

URL_SCHEME = "gs://"
HEADER_FILE_NAMES = ("run.json", "sweep.json")
CHECKPOINT_INDEX_NAME = "index.json"
LOCAL_ONLY_PATTERN = re.compile(r"(^|/)(\.lock|\.lease|locks)(/|$)|\.partial(/|$)")
"""The relative paths that are neither uploaded nor downloaded: locks, leases and incomplete files."""

synced_versions: dict[Path, FileVersion | None] = {}
"""Each file's version when it last matched the bucket. None after a failed upload, which may have been committed."""
pending_deletions: set[Path] = set()
"""The files whose objects the next upload deletes from the bucket."""
leased_copies: set[Path] = set()
"""The copies of the directories that this process has leased."""

_scratch_directories: list[tempfile.TemporaryDirectory] = []  # at most one


def is_url(path: object) -> bool:
    """Return whether a path is a `gs://` URL, and not the name of an existing local file.

    Args:
        path: Any object, which is converted to a string. `gs:/` also counts, since pathlib reduces `//` to `/`.
    """
    return str(path).startswith(URL_SCHEME.removesuffix("/")) and not os.path.exists(str(path))  # noqa: PTH110


def get_copy_path(url: str | Path) -> Path:
    """Return the path of a URL's local copy, without downloading anything.

    Args:
        url: A `gs://` URL.

    Raises:
        InputError: The URL names no bucket, or has a `.` or `..` component.
    """
    components = [component for component in str(url).split("/")[1:] if component]
    if not components or {".", ".."} & set(components):
        raise InputError(f"{url}: expected gs://BUCKET/PATH, with no . or .. in it.")
    return get_scratch_directory().joinpath("gs", *components)


def get_scratch_directory() -> Path:
    """Return the temporary directory that holds all copies. The first call creates it."""
    if not _scratch_directories:
        _scratch_directories.append(tempfile.TemporaryDirectory(prefix="gemjax-"))
    return Path(_scratch_directories[0].name).resolve()


def replace_paths_with_urls(text: str) -> str:
    """Return text with the path of each local copy replaced by its URL.

    Args:
        text: A path, or a message that may contain paths.
    """
    if not _scratch_directories:
        return text
    return text.replace(f"{get_scratch_directory()}/gs/", URL_SCHEME)


def get_url(copy_path: Path) -> str:
    """Return the URL of a local copy.

    Args:
        copy_path: A local path. One that is not in a copy is returned unchanged, as a string.
    """
    return replace_paths_with_urls(str(copy_path))


def get_file_version(file: Path) -> FileVersion:
    """Return a file's size and modification time, by which a change is detected.

    Args:
        file: An existing local file.
    """
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def list_tracked_files(path: Path) -> list[Path]:
    """Return the files that this process has downloaded, uploaded or tried to upload.

    Args:
        path: Only the files at or under this path are listed.
    """
    return [file for file in list(synced_versions) if file.is_relative_to(path)]


def schedule_deletion(path: Path) -> None:
    """Have the next upload delete files from the bucket. Deleting a local file alone never deletes its object.

    Args:
        path: A file or a directory that the caller deletes locally. A path outside the copies has no effect.
    """
    pending_deletions.update(list_tracked_files(path))


def preserve_copy(copy_path: Path) -> Path:
    """Move a copy to a new directory in TMPDIR that is not deleted at exit, and stop tracking its files.

    Args:
        copy_path: The local copy of a file or a directory.

    Returns:
        The new path.
    """
    preserved_directory = Path(tempfile.mkdtemp(prefix="gemjax-unsent-"))
    preserved_path = copy_path.rename(preserved_directory / copy_path.name)
    for file in list_tracked_files(copy_path):
        del synced_versions[file]
        pending_deletions.discard(file)
    return preserved_path


def delete_copies() -> None:
    """Delete all local copies. A normal interpreter exit does this too, but `os._exit` does not."""
    while _scratch_directories:
        _scratch_directories.pop().cleanup()
    synced_versions.clear()
    pending_deletions.clear()
