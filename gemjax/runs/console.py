"""Console output that tolerates a closed pipe or terminal, so that losing the reader does not stop a command."""

import errno
import os
import sys
from pathlib import Path
from typing import TextIO

from gemjax.storage.buckets import replace_paths_with_urls

DISCONNECTED_ERRNOS = (errno.EPIPE, errno.EIO)
"""The errors from writing to a pipe or a terminal that has been closed."""


def print_progress(message: str) -> None:
    """Print a line of progress on stderr, and ignore any failure to write it.

    Args:
        message: The line, without a newline.
    """
    _write_text(f"{message}\n", sys.stderr, is_required=False)


def print_result(result: object, end: str = "\n") -> None:
    """Print a command's result on stdout.

    Args:
        result: The value to print, as text.
        end: The text that follows it.

    Raises:
        OSError: If the write fails for a reason other than a closed pipe or terminal.
    """
    _write_text(f"{result}{end}", sys.stdout, is_required=True)


def is_stderr_terminal() -> bool:
    """Return whether stderr is open and connected to a terminal."""
    return sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()


def _write_text(text: str, stream: TextIO | None, is_required: bool) -> None:
    """Write and flush `text`, with each local copy of a bucket's path replaced by its URL."""
    if stream is None or stream.closed:
        return
    try:
        stream.write(replace_paths_with_urls(text))
        stream.flush()
    except OSError as error:
        # Redirect the stream, because later writes, including libraries' and the flush at exit, would also fail.
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), stream.fileno())
        if is_required and error.errno not in DISCONNECTED_ERRNOS:
            raise
