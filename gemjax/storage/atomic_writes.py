"""The files of run and sweep directories, written so that a kill or a full disk never damages existing data.

Whole files are replaced atomically. Logs are JSON Lines, and a reader ignores an incomplete last line.
"""

import contextlib
import itertools
import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

from gemjax.runtime.errors import InputError, RunError
from gemjax.runtime.types import JSONObject
from gemjax.storage import buckets, leases

type LogLine = JSONObject
"""One line of a JSON Lines log, such as the metrics of a member at one step."""

PARTIAL_SUFFIX = ".partial"


def create_unique_directory(title: str) -> Path:
    """Create a new, empty directory under `runs/` in the working directory.

    Args:
        title: The start of the directory's name. Characters other than letters and digits become hyphens.

    Returns:
        The path `runs/TITLE-DATE-TIME`, with a number appended if that name was taken.

    Raises:
        InputError: The directory cannot be created.
    """
    safe_title = "".join(character if character.isalnum() else "-" for character in title)
    stem = safe_title + time.strftime("-%Y%m%d-%H%M%S")
    try:
        Path("runs").mkdir(exist_ok=True)
        for attempt in itertools.count(1):
            path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
            with contextlib.suppress(FileExistsError):
                path.mkdir()
                break
    except OSError as error:
        raise InputError(f"cannot create a directory under runs/: {error.strerror}. Name one with --out.") from None
    return path


@contextlib.contextmanager
def guard_writes(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to `RunError`. After a successful block, upload any changes to their bucket.

    Args:
        path: The file or directory that the block writes to.

    Raises:
        RunError: The block raised `OSError`, or `buckets.push_changes` failed.
    """
    try:
        yield
        buckets.push_changes(path)
    except OSError as error:
        raise RunError(f"cannot write to {path}: {error.strerror or error}.") from error


def read_header(directory: Path, kind: str, max_version: int) -> JSONObject:
    """Read `KIND.json`, which identifies a directory as written by gemjax and gives its format version.

    Args:
        directory: A run directory or a sweep directory.
        kind: "run" or "sweep".
        max_version: The newest format version that the caller can read.

    Returns:
        The contents of the file.

    Raises:
        InputError: The file is missing or invalid, or its format is newer than `max_version`.
    """
    try:
        header = json.loads((directory / f"{kind}.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        header = None
    if not isinstance(header, dict) or header.get("program") != "gemjax" or not isinstance(header.get("format"), int):
        cause = f"it has no readable {kind}.json written by gemjax" if directory.exists() else "it does not exist"
        raise InputError(f"{directory} is not a {kind} directory: {cause}.")
    if header["format"] > max_version:
        raise InputError(
            f"{directory} is in {kind} format {header['format']}, and this gemjax reads up to {max_version}. "
            "Upgrade gemjax."
        )
    return header


def write_header(directory: Path, kind: str, version: int, info: JSONObject) -> None:
    """Write `KIND.json` atomically, and upload the directory's changes if it is the copy of a bucket.

    Args:
        directory: A run directory or a sweep directory.
        kind: "run" or "sweep".
        version: The format version.
        info: The other entries of the file.
    """
    text = json.dumps({"program": "gemjax", "format": version, **info}, indent=2)
    write_file_atomically(directory / f"{kind}.json", text + "\n")
    buckets.push_changes(directory)


def write_file_atomically(path: Path, contents: str | bytes) -> None:
    """Write to a temporary file, sync it to the disk, and rename it to `path`.

    Args:
        path: The file to create or replace. Its directory must exist.
        contents: Bytes, or text to encode as UTF-8.

    Raises:
        LeaseLostError: This process has lost a lease. `path` is unchanged.
        OSError: The write failed. `path` is unchanged.
    """
    leases.verify_held_leases()
    partial_path = path.with_name(path.name + PARTIAL_SUFFIX)
    partial_path.unlink(missing_ok=True)
    try:
        _write_and_sync(partial_path, contents, "xb")
        leases.verify_held_leases()
        partial_path.replace(path)
    except leases.LeaseLostError:
        raise  # `partial_path` may now be the new owner's file
    except BaseException:
        partial_path.unlink(missing_ok=True)
        raise


def is_final_task_line(line: LogLine) -> bool:
    """Return False for a line from before the end of a curriculum, whose scores are those of an easier task.

    Args:
        line: A line of the training log.
    """
    return line.get("progress", 1) == 1


def list_score_names(lines: Sequence[LogLine]) -> list[str]:
    """Return which of `accuracy` and `return` have a value, with `reward_per_step` if no episode has ended.

    Args:
        lines: Lines of a log. A score counts if any of them has a value for it.
    """

    def has_value(name: str) -> bool:
        return any(line.get(name) is not None for line in lines)

    reward_name = "return" if has_value("return") else "reward_per_step"
    return [name for name in ("accuracy", reward_name) if has_value(name)]


def append_lines(path: Path, lines: Iterable[LogLine]) -> None:
    """Append lines to a log, and sync it to the disk.

    Args:
        path: A JSON Lines file, which is created if it is missing.
        lines: The lines. They must not contain a NaN or an infinity.

    Raises:
        LeaseLostError: This process has lost a lease.
    """
    _write_and_sync(path, _format_json_lines(lines), "ab")


def read_lines(path: Path) -> list[LogLine]:
    """Read a log.

    Args:
        path: A JSON Lines file. A missing file counts as empty.

    Returns:
        Every complete line that is not blank. Text after the last newline is an interrupted write, and is ignored.

    Raises:
        InputError: A complete line is not valid JSON.
    """
    if not path.exists():
        return []
    complete_lines = path.read_bytes().split(b"\n")[:-1]
    lines = []
    for line_number, text in enumerate(complete_lines, 1):
        if not text.strip():
            continue
        try:
            lines.append(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {line_number}: not JSON ({error}).") from None
    return lines


def supersede_lines(path: Path, member_steps: Sequence[int]) -> list[LogLine]:
    """Move the lines that are newer than a checkpoint from a log to `NAME.superseded.jsonl`.

    Args:
        path: The log, `NAME.jsonl`. If it exists, it is rewritten, which also removes an incomplete last line.
        member_steps: For each member, the last step whose lines are kept.

    Returns:
        The lines that remain in the log.
    """
    kept_lines = []
    superseded_lines = []
    for line in read_lines(path):
        if line["step"] > member_steps[line["member"]]:
            superseded_lines.append(line)
        else:
            kept_lines.append(line)
    if superseded_lines:
        superseded_path = path.with_suffix(".superseded.jsonl")
        earlier_lines = read_lines(superseded_path)
        write_file_atomically(superseded_path, _format_json_lines(earlier_lines + superseded_lines))
    if path.exists() or path.is_symlink():
        write_file_atomically(path, _format_json_lines(kept_lines))
    return kept_lines


def _format_json_lines(lines: Iterable[LogLine]) -> str:
    return "".join(json.dumps(line, allow_nan=False) + "\n" for line in lines)


def _write_and_sync(path: Path, contents: str | bytes, mode: Literal["xb", "ab"]) -> None:
    with path.open(mode) as file:
        # Checked after opening: a later owner replaces the file, so a delayed write goes to the unlinked one.
        leases.verify_held_leases()
        file.write(contents.encode() if isinstance(contents, str) else contents)
        file.flush()
        os.fsync(file.fileno())
