"""The report on a trained GEM, with a fit to a table of trials."""

import re

import pytest
from analysed_runs import TRAINED_GEM_PATH

import gemjax

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def page_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gem_report")
    data_path = directory / "trials.csv"
    data_path.write_text("Wait;Hit\n" + "0,5;1\n0,5;1\n9;1\n9;0\n" * 10)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gemjax.reports.run_sections.list_lesion_names", lambda *_: ["gaze"])  # each is compiled
        patch.setattr("gemjax.reports.comparison.MAX_EPISODE_COUNT", 200)
        patch.setattr("gemjax.reports.animation.MAX_FRAMES", 2)
        patch.setattr("gemjax.fitting.emulator.PARAMETER_SAMPLE_COUNT", 4)
        patch.setattr("gemjax.fitting.emulator.UPDATE_COUNT", 20)
        patch.setattr("gemjax.fitting.population.LOG2_SAMPLES_BY_ROUND", (7,))
        return gemjax.report(
            TRAINED_GEM_PATH, out=directory / "report.html", data=data_path, delay="wait", correct="hit"
        )


@pytest.fixture(scope="module")
def page(page_path):
    return page_path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "title", ["Lesions", "An episode", "Your data", "Gaze", "The map of locations", "Time cells", "Through training"]
)
def test_report_has_section(page, title):
    assert title in re.findall("<h2>(.*?)</h2>", page)


def test_every_image_is_saved_as_a_file(page, page_path):
    figure_paths = list(page_path.with_name("report_figures").glob("[!.]*"))
    assert len(figure_paths) == page.count("<img")
