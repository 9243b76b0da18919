"""Reading and writing all the files of a directory."""


def read_files(directory):
    """Return the bytes of each file under `directory`, by relative path."""
    files = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def write_files(directory, contents):
    """Write the bytes in `contents` to their relative paths under `directory`."""
    for name, data in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
