"""A report's files on disk. Only a page or figure that gemjax wrote, and that is unmodified, is replaced or deleted.

A page ends with its own checksum. The checksums of the figures are in a manifest in their directory.
"""

import base64
import contextlib
import hashlib
import html
import json
import re
from collections.abc import Container, Iterable, Mapping
from pathlib import Path

from gemjax.runtime.errors import InputError
from gemjax.storage import buckets
from gemjax.storage.atomic_writes import guard_writes
from gemjax.storage.output_files import write_outputs
from gemjax.storage.paths import resolve_local_path

MANIFEST_NAME = ".checksums.json"
CHECKSUM_PREFIX = b"<!-- gemjax sha256 "
# The structure of a page from a release that wrote no checksums.
LEGACY_PAGE_PATTERN = re.compile(
    rb"<!doctype html>\n<html lang=\"en\">(?:<(?:meta|link) [^>]*>\n?)+<style>[^<]*</style>\n\n"
    rb"<title>([^<]*)</title><h1>\1</h1><p class=summary>[^<]*</p>\n"
    rb"(?:<section><h2>[^<]*</h2><figure>"
    rb"(?:[^<]++|<img [^>]*>|</?(?:figcaption|b|table|tr|th|td|details|summary|pre)>)*+"
    rb"</figure></section>\n)*</html>\n"
)
EMBEDDED_FIGURE_PATTERN = re.compile(rb'<h2>([^<]*)</h2><figure><img [^>]* src="data:image/(png|svg|gif)[^,]*,([^"]*)"')

type FigureManifest = dict[str, list[str]]
"""For each figure's file name, the checksums of the contents that gemjax wrote there."""


def format_figure_name(title: str, suffix: str, used_names: Container[str] = ()) -> str:
    """Return the file name of the figure in a section.

    Args:
        title: The section's title. It is lower-cased, and each character that is not alphanumeric becomes a hyphen.
        suffix: The file extension, without the dot.
        used_names: The names of the report's earlier figures. A name that is among them gets a number, from 2.
    """
    stem = "".join(character if character.isalnum() else "-" for character in title.lower())
    name = f"{stem}.{suffix}"
    number = 1
    while name in used_names:
        number += 1
        name = f"{stem}-{number}.{suffix}"
    return name


def check_report_files(page_path: Path, figure_format: str) -> None:
    """Check, before a report is computed, that it would not replace a user's file.

    The names of the new figures are not yet known, so they are assumed to be those of the previous report.

    Args:
        page_path: The path of the page.
        figure_format: `png` or `svg`.

    Raises:
        InputError: The page or a figure exists, and was modified or not written by gemjax.
    """
    directory = _get_figure_directory(page_path)
    _fetch_figures(directory)
    manifest = _read_manifest(directory, _read_legacy_page(page_path))
    if manifest:
        names = [name if name.endswith(".gif") else f"{Path(name).stem}.{figure_format}" for name in manifest]
    else:  # gemjax has not written to this directory, so any image in it could collide
        names = [path.name for suffix in (figure_format, "gif") for path in directory.glob(f"*.{suffix}")]
    _check_figures(directory, names, manifest)


def write_report_files(page_path: Path, page: bytes, figures: Mapping[str, bytes]) -> None:
    """Write a page and its figures, and delete the previous report's other unmodified figures.

    Args:
        page_path: The path of the page.
        page: The HTML, to which a checksum is appended.
        figures: The contents of each figure, by file name.

    Raises:
        InputError: The page or a figure exists, and was modified or not written by gemjax.
    """
    directory = _get_figure_directory(page_path)
    legacy_page = _read_legacy_page(page_path)
    manifest = _read_manifest(directory, legacy_page)
    _check_figures(directory, figures, manifest)
    previous_paths = [path for path in directory.glob("*") if _is_unmodified_figure(path, manifest)]

    # The manifest is renamed first and keeps the replaced figures' checksums, in case the process is killed after it.
    new_manifest = {name: [_compute_checksum(data)] for name, data in figures.items()}
    for path in previous_paths:
        if path.name in figures:
            new_manifest[path.name].append(_compute_checksum(path.read_bytes()))
    contents = {directory / MANIFEST_NAME: json.dumps(new_manifest).encode()}
    contents |= {directory / name: data for name, data in figures.items()}
    if legacy_page:  # an edit to its text cannot be detected, so a copy is kept
        contents[_get_backup_path(page_path)] = legacy_page
    contents[page_path] = _append_checksum(page)
    write_outputs(contents)

    with guard_writes(directory):
        for path in previous_paths:
            if path.name not in figures:
                buckets.schedule_deletion(path)
                path.unlink()


def _get_figure_directory(page_path: Path) -> Path:
    return page_path.with_name(f"{page_path.stem}_figures")


def _get_backup_path(page_path: Path) -> Path:
    return page_path.with_stem(f"{page_path.stem}.old")


def _fetch_figures(directory: Path) -> None:
    """Download the files in `directory`, if it is the local copy of one in a bucket."""
    local_directory = resolve_local_path(buckets.replace_paths_with_urls(str(directory)))
    for path in list(local_directory.glob("*")):
        resolve_local_path(buckets.replace_paths_with_urls(str(path)))


def _compute_checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _append_checksum(page: bytes) -> bytes:
    return page + CHECKSUM_PREFIX + _compute_checksum(page).encode() + b" -->\n"


def _read_legacy_page(page_path: Path) -> bytes:
    """Return the page if gemjax wrote it without a checksum, or no bytes if it is absent or has a valid checksum.

    Raises:
        InputError: Any other file is at `page_path`.
    """
    if not page_path.exists(follow_symlinks=False):
        return b""
    page = _read_file(page_path)
    content, _, _ = page.rpartition(CHECKSUM_PREFIX)
    if page == _append_checksum(content):
        return b""
    if not LEGACY_PAGE_PATTERN.fullmatch(page):
        raise _create_overwrite_error(page_path)
    backup_path = _get_backup_path(page_path)
    if backup_path.exists(follow_symlinks=False) and _read_file(backup_path) != page:
        raise _create_overwrite_error(backup_path)
    return page


def _read_manifest(directory: Path, legacy_page: bytes) -> FigureManifest:
    """Return the manifest in `directory`, with the figures that are embedded in `legacy_page`."""
    if directory.exists(follow_symlinks=False) and not directory.is_dir():
        raise _create_overwrite_error(directory)
    manifest: FigureManifest = {}
    manifest_path = directory / MANIFEST_NAME
    if manifest_path.exists(follow_symlinks=False):
        try:
            stored_manifest = json.loads(_read_file(manifest_path))
            manifest = {name: list(checksums) for name, checksums in stored_manifest.items()}
        except (ValueError, TypeError, AttributeError):
            raise _create_overwrite_error(manifest_path) from None
    for title, suffix, base64_image in EMBEDDED_FIGURE_PATTERN.findall(legacy_page):
        name = format_figure_name(html.unescape(title.decode(errors="replace")), suffix.decode())
        with contextlib.suppress(ValueError):  # invalid base64 matches no figure
            manifest.setdefault(name, []).append(_compute_checksum(base64.b64decode(base64_image)))
    return manifest


def _check_figures(directory: Path, names: Iterable[str], manifest: FigureManifest) -> None:
    for name in sorted(names):
        path = directory / name
        if path.exists(follow_symlinks=False) and not _is_unmodified_figure(path, manifest):
            raise _create_overwrite_error(path)


def _is_unmodified_figure(path: Path, manifest: FigureManifest) -> bool:
    return path.name in manifest and _compute_checksum(_read_file(path)) in manifest[path.name]


def _read_file(path: Path) -> bytes:
    """Return the contents of a regular file, and no bytes for any other kind of entry."""
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError as error:
        raise InputError(f"{path} exists and cannot be read: {error.strerror}. Choose another --out.") from None


def _create_overwrite_error(path: Path) -> InputError:
    return InputError(
        f"{path} exists, and was modified or not written by `gemjax report`. Move it, or choose another --out."
    )
