"""A resumed run of format 4 or later logs the same metrics as it did with the code that stored it."""

import pytest
from stored_runs import assert_resumed_log_matches_reference, list_runs_with_expected_log, select_runs_to_resume

from gemjax.runs.migrations import RUN_FORMAT_VERSION

pytestmark = pytest.mark.long

RUN_NAMES = list_runs_with_expected_log(range(4, RUN_FORMAT_VERSION + 1))


@pytest.mark.parametrize("name", select_runs_to_resume(RUN_NAMES))
def test_resumed_log_matches_reference(name, tmp_path):
    assert_resumed_log_matches_reference(name, tmp_path)
