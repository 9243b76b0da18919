"""A report replaces and deletes only unmodified files that gemjax wrote."""

import re
import shutil
from unittest import mock

import bucket  # noqa: F401 (registers the mock of gs://)
import pytest
from analysed_runs import SWEEP_PATH

import gemjax
from gemjax.reports import build
from gemjax.storage import buckets

FIGURE = "report_figures/learning.png"


@pytest.fixture(scope="module")
def reported_sweep(tmp_path_factory):
    path = shutil.copytree(SWEEP_PATH, tmp_path_factory.mktemp("reported") / "sweep")
    gemjax.report(path)
    return path


@pytest.fixture
def sweep(reported_sweep, tmp_path):
    """A sweep directory that has a report."""
    return shutil.copytree(reported_sweep, tmp_path / "sweep")


@pytest.fixture
def legacy_sweep(sweep):
    """A sweep directory whose report has no checksums."""
    page, end_tag, _ = (sweep / "report.html").read_bytes().partition(b"</html>\n")
    (sweep / "report.html").write_bytes(page + end_tag)
    (sweep / "report_figures" / ".checksums.json").unlink()
    return sweep


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_rejected_before_loading(sweep, file_name, **options):
    expected_files = read_files(sweep)
    with (
        mock.patch.object(build, "load_sweep", wraps=build.load_sweep) as load_sweep,
        pytest.raises(gemjax.InputError, match=re.escape(f"{sweep / file_name} exists")),
    ):
        gemjax.report(sweep, **options)
    assert not load_sweep.called
    assert read_files(sweep) == expected_files


@pytest.mark.parametrize("text", ["", "<!doctype html>\n<p>Notes</p>\n</html>\n"], ids=["empty", "html"])
def test_unrelated_page_is_not_replaced(sweep, text):
    (sweep / "notes.html").write_text(text)
    assert_rejected_before_loading(sweep, "notes.html", out=sweep / "notes.html")


@pytest.mark.parametrize(
    ("old", "new"), [(b"Ranking", b"Results"), (b"</html>\n", b"</html>\nNotes")], ids=["changed", "appended"]
)
def test_edited_page_is_not_replaced(sweep, old, new):
    page_path = sweep / "report.html"
    page_path.write_bytes(page_path.read_bytes().replace(old, new))
    assert_rejected_before_loading(sweep, "report.html")


@pytest.mark.parametrize("fixture_name", ["sweep", "legacy_sweep"])
def test_edited_figure_is_not_replaced(request, fixture_name):
    sweep = request.getfixturevalue(fixture_name)
    (sweep / FIGURE).write_bytes(b"edited")
    assert_rejected_before_loading(sweep, FIGURE)


def test_user_figure_in_requested_format_is_not_replaced(sweep):
    (sweep / "report_figures" / "learning.svg").write_text("user data")
    assert_rejected_before_loading(sweep, "report_figures/learning.svg", format="svg")


def test_user_figure_directory_is_not_written_to(sweep):
    (sweep / "paper_figures").mkdir()
    (sweep / "paper_figures" / "learning.png").write_text("user data")
    assert_rejected_before_loading(sweep, "paper_figures/learning.png", out=sweep / "paper.html")


def test_figure_edited_during_report_is_not_replaced(sweep, monkeypatch):
    def edit_figure(*_):
        (sweep / FIGURE).write_bytes(b"edited")

    monkeypatch.setattr(build, "load_plugins", edit_figure)
    with pytest.raises(gemjax.InputError, match=r"learning\.png"):
        gemjax.report(sweep)
    assert (sweep / FIGURE).read_bytes() == b"edited"


def test_change_of_format_deletes_only_the_previous_figures(sweep):
    figure_directory = sweep / "report_figures"
    (figure_directory / "user.png").write_bytes(b"user data")
    gemjax.report(sweep, format="svg")
    assert [path.name for path in figure_directory.glob("*.png")] == ["user.png"]
    assert (figure_directory / "learning.svg").is_file()


def test_edited_and_copied_figures_survive_change_of_format(sweep):
    shutil.copy(sweep / FIGURE, sweep / "report_figures" / "copy.png")
    (sweep / FIGURE).write_bytes(b"edited")
    gemjax.report(sweep, format="svg")
    assert sorted(path.name for path in sweep.glob("report_figures/*.png")) == ["copy.png", "learning.png"]


@pytest.mark.parametrize("deleted_pattern", ["report.html", "report_figures/*"])
def test_report_is_rewritten_after_partial_deletion(sweep, deleted_pattern):
    expected_paths = read_files(sweep).keys()
    for path in list(sweep.glob(deleted_pattern)):
        path.unlink()
    gemjax.report(sweep)
    assert read_files(sweep).keys() == expected_paths


def test_legacy_report_is_replaced_and_backed_up(legacy_sweep):
    previous_page = (legacy_sweep / "report.html").read_bytes()
    gemjax.report(legacy_sweep, format="svg")
    assert (legacy_sweep / "report.old.html").read_bytes() == previous_page
    assert not list(legacy_sweep.glob("report_figures/*.png"))


def test_legacy_page_with_added_markup_is_not_replaced(legacy_sweep):
    page_path = legacy_sweep / "report.html"
    page_path.write_bytes(page_path.read_bytes().replace(b"</figure>", b"<p>Notes</p></figure>"))
    assert_rejected_before_loading(legacy_sweep, "report.html")


def test_edited_figure_in_bucket_is_not_replaced(sweep, tmp_path, monkeypatch, request):
    (tmp_path / "bucket").mkdir()
    monkeypatch.setenv("BUCKET", str(tmp_path / "bucket"))
    request.addfinalizer(buckets.delete_copies)
    for _ in range(2):
        gemjax.report(sweep, out="gs://lab/page.html")
        buckets.delete_copies()
    [figure_object_path] = (tmp_path / "bucket").glob("*learning.png")
    figure_object_path.write_bytes(b"edited")
    with pytest.raises(gemjax.InputError, match=r"learning\.png"):
        gemjax.report(sweep, out="gs://lab/page.html")
