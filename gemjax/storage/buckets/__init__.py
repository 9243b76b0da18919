"""Directories in a bucket (`gs://`). gemjax works in a temporary local copy, and uploads what changes there.

A bucket cannot append, rename or lock, and most libraries cannot write to one. Each object is written atomically.
"""

from gemjax.storage.buckets.copies import (
    delete_copies,
    get_copy_path,
    is_url,
    replace_paths_with_urls,
    schedule_deletion,
)
from gemjax.storage.buckets.download import fetch_copy
from gemjax.storage.buckets.upload import lease_directory, push_changes

__all__ = [
    "delete_copies",
    "fetch_copy",
    "get_copy_path",
    "is_url",
    "lease_directory",
    "push_changes",
    "replace_paths_with_urls",
    "schedule_deletion",
]
