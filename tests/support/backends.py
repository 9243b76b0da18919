"""Building gemjax's programs for another backend, while the CPU runs them."""

from unittest import mock

import jax


def patch_backend(name):
    """Return a context in which jax reports the backend `name`.

    The backend is not part of a shared program's key, so a test that builds one here must be marked `fresh_programs`.
    """
    return mock.patch.object(jax, "default_backend", lambda: name)
