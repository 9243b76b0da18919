"""The sections and figures of a paradigm's report."""

from types import SimpleNamespace

import pandas as pd
import pytest
from items_run import record_items_run

from gemjax import study
from gemjax.analysis.annotations import mark_phases
from gemjax.reports.comparison import add_chance_line
from gemjax.reports.tasks import paradigms

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def sections():
    report = SimpleNamespace(recording=record_items_run())
    return [add_chance_line(section, 0.5) for section in paradigms.build_sections(report)]


@pytest.fixture
def flat_curve_figure():
    """A figure of a variable that stays close to 1 throughout the trial."""
    recording = record_items_run()
    table = study.through_trial(recording.assign(value=1 + 0.01 * recording.reward), "value")
    return study.plot_curves({"value": table}, "step")


def assert_not_clipped(figure):
    figure.draw_without_rendering()
    bounds = figure.get_tightbbox()
    assert (bounds.min >= 0).all()
    assert (bounds.max <= figure.get_size_inches()).all()


def test_each_varied_condition_has_section(sections):
    assert [section.title for section in sections] == ["By set size", "By delay", "By trial"]


def test_captions_mention_chance_line(sections):
    for section in sections:
        assert "chance" in section.caption


def test_set_size_summary_names_largest_set_size(sections):
    assert "at set size 8" in sections[0].summary_sentence


def test_section_figures_are_not_clipped(sections):
    for section in sections:
        assert_not_clipped(section.body)


def test_axis_of_flat_curve_includes_zero(flat_curve_figure):
    lower_limit, _ = flat_curve_figure.axes[0].get_ylim()
    assert lower_limit <= 0


def test_phase_legend_lists_phases_in_order(flat_curve_figure):
    assert mark_phases(flat_curve_figure, record_items_run())
    labels = [text.get_text() for text in flat_curve_figure.legends[0].get_texts()]
    assert labels[:2] == ["fixation", "sample"]


def test_figure_with_phase_legend_is_not_clipped(flat_curve_figure):
    mark_phases(flat_curve_figure, record_items_run())
    assert_not_clipped(flat_curve_figure)


def test_location_map_of_one_view_is_not_clipped():
    table = pd.DataFrame([[0.2, 0.8]], pd.MultiIndex.from_tuples([(0, -1, 0)]))
    assert_not_clipped(study.plot_location_map(table, ["sample"]))
