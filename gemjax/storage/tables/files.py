"""Reading and decoding a user's data file."""

from pathlib import Path

from gemjax.runtime.errors import InputError

BYTES_PER_MIB = 2**20
MAX_FILE_BYTES = 64 * BYTES_PER_MIB
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read_bytes(path: Path) -> bytes:
    """Return the contents of a user's data file.

    Args:
        path: The file.

    Raises:
        InputError: The file is missing, unreadable or larger than `MAX_FILE_BYTES`.
    """
    try:
        if not path.is_file():
            raise InputError(f"{path}: no such file.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // BYTES_PER_MIB} MiB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    """Return the contents of a user's data file, decoded with one of `ENCODINGS`.

    Args:
        path: The file.

    Raises:
        InputError: The file cannot be read, or is not text in one of those encodings.
    """
    import charset_normalizer

    # The library's statistics are tuned for prose and misjudge tables. An empty sample disables them, so that the
    # byte order mark and the validity of the whole file select the encoding.
    best_match = charset_normalizer.from_bytes(
        read_bytes(path), steps=1, chunk_size=0, cp_isolation=ENCODINGS, preemptive_behaviour=False
    ).best()
    if best_match is None or "\0" in str(best_match):
        raise InputError(
            f"{path}: not a text file in UTF-8, Windows-1252, or UTF-16 with a byte order mark. Save it as CSV UTF-8."
        )
    return str(best_match)
