"""Access to Cloud Storage through fsspec.

Use only `info`, `ls`, `cat_file`, `pipe_file`, `get_file`, `put_file` and `rm_file`, which raise on failure. `exists`,
`isdir` and `walk` report a failed request as absence. `open` reads an object's size and its bytes in separate requests,
so a concurrent rewrite truncates the result.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from gemjax.runtime.errors import RunError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

RETRY_DELAYS_SECONDS = (1.0, 4.0)  # in addition to the retries within gcsfs


def get_filesystem() -> "AbstractFileSystem":
    """Return the shared client. Listings are not cached, since other processes write to the bucket."""
    import fsspec

    return fsspec.filesystem("gcs", use_listings_cache=False)


def call_with_retries[Result](
    function: Callable[[], Result], fatal_errors: tuple[type[Exception], ...] = (FileNotFoundError, RunError)
) -> Result:
    """Call a function, and retry after each of `RETRY_DELAYS_SECONDS` while it fails. The last error propagates.

    Args:
        function: The request to make.
        fatal_errors: The exception types that propagate at once, without a retry.

    Returns:
        The result of the first successful call.
    """
    for delay_seconds in RETRY_DELAYS_SECONDS:
        try:
            return function()
        except fatal_errors:
            raise
        except Exception:  # gcsfs, aiohttp and google-auth have no common exception class
            time.sleep(delay_seconds)
    return function()
