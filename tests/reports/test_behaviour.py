"""The report section on accuracy and response time."""

from synthetic_recordings import build_trial_recording

from gemjax.reports.behaviour import build_condition_section


def test_section_without_finished_trials_has_no_summary():
    data = build_trial_recording([1, 2]).isel(time=slice(2))
    assert build_condition_section(data, "condition", "condition").summary_sentence == ""
