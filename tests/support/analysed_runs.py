"""The stored runs that the tests of evaluations, analyses, fits and reports use in place of training."""

from helpers import STORED_DIRECTORY

TRAINED_GEM_PATH = STORED_DIRECTORY / "format-1"
"""GEM, trained on DMS until it solves the task."""

TWO_MEMBER_GRU_PATH = STORED_DIRECTORY / "9d23e11" / "gru"
"""Two members of a small GRU on DMS, trained for a few updates."""

CHANGE_DETECTION_PATH = STORED_DIRECTORY / "format-5" / "items"
"""A small GEM with the faculty `items` on change detection, trained for a few updates."""

SWEEP_PATH = STORED_DIRECTORY / "sweep-format-1"
