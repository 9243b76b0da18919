"""Fixtures for the tests of the adapters."""

import pytest
from gymnasium_runs import share_gymnasium_programs


@pytest.fixture(scope="module")
def shared_gymnasium_programs():
    with share_gymnasium_programs():
        yield
