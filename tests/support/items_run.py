"""A stored run of change detection whose agent has the faculty `items`, and a recording of it."""

import functools

from helpers import STORED_DIRECTORY

import gemjax

ITEMS_RUN_DIRECTORY = STORED_DIRECTORY / "format-5" / "items"
RECORDED_EPISODE_COUNT = 60


@functools.cache
def record_items_run():
    """Return a recording, which is made once in a process. Tests must not modify it."""
    return gemjax.record(ITEMS_RUN_DIRECTORY, episodes=RECORDED_EPISODE_COUNT)
