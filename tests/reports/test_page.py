"""The names of the figure files that are saved beside a page."""

import pytest

from gemjax.reports.page import ReportSection, write_page


def write_figures(directory, titles):
    """Write a page whose images are their sections' indices, and return the index in each figure file, by name."""
    sections = [ReportSection(title, "A caption.", b"%d" % index) for index, title in enumerate(titles)]
    write_page(directory / "report.html", "A title", "An introduction.", sections, "png")
    return {path.name: int(path.read_bytes()) for path in directory.glob("report_figures/*.gif")}


@pytest.mark.parametrize(
    ("titles", "expected"),
    [
        (["Time cells"] * 3, {"time-cells.gif": 0, "time-cells-2.gif": 1, "time-cells-3.gif": 2}),
        (["task.a_b", "task.A.b"], {"task-a-b.gif": 0, "task-a-b-2.gif": 1}),
        (["Gaze 2", "Gaze", "Gaze"], {"gaze-2.gif": 0, "gaze.gif": 1, "gaze-3.gif": 2}),
    ],
    ids=["equal_titles", "titles_with_one_file_name", "title_with_a_number"],
)
def test_each_figure_has_its_own_file(tmp_path, titles, expected):
    assert write_figures(tmp_path, titles) == expected


def test_numbered_figure_is_deleted_when_its_section_is_gone(tmp_path):
    write_figures(tmp_path, ["Time cells", "Time cells"])
    assert write_figures(tmp_path, ["Time cells"]) == {"time-cells.gif": 0}
