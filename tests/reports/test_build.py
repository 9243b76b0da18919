"""`gemjax.report` writes a self-contained page for a run, a comparison or a sweep, and validates its arguments."""

import re
import shutil
from types import SimpleNamespace

import pytest
from analysed_runs import CHANGE_DETECTION_PATH, SWEEP_PATH, TWO_MEMBER_GRU_PATH
from trial_tables import format_trials

import gemjax
from gemjax import cli

MARKUP_NAME = "<script>$x^$"  # an HTML tag, and mathematics that Matplotlib cannot parse


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """The path of each kind of page, and the contents of the run's files before any report was written."""
    directory = tmp_path_factory.mktemp("reports")
    run_path = shutil.copytree(TWO_MEMBER_GRU_PATH, directory / MARKUP_NAME)
    other_run_path = shutil.copytree(TWO_MEMBER_GRU_PATH, directory / "_other")  # Matplotlib hides such a label
    sweep_path = shutil.copytree(SWEEP_PATH, directory / "<script>")
    original_files = {path: path.read_bytes() for path in run_path.rglob("*") if path.is_file()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gemjax.reports.comparison.MAX_EPISODE_COUNT", 200)
        patch.setattr("gemjax.reports.animation.MAX_FRAMES", 2)
        page_paths = {
            "run": gemjax.report(run_path),
            "comparison": gemjax.report(other_run_path, run_path, format="svg"),
            "sweep": gemjax.report(sweep_path),
        }
    return SimpleNamespace(page_paths=page_paths, original_files=original_files)


@pytest.fixture(params=["run", "comparison", "sweep"])
def page_path(request, reports):
    return reports.page_paths[request.param]


@pytest.fixture
def page(page_path):
    return page_path.read_text(encoding="utf-8")


@pytest.mark.long
def test_page_escapes_directory_names(page):
    assert "&lt;script&gt;" in page
    assert "<script" not in page


@pytest.mark.long
def test_page_contains_no_parent_directory(page, tmp_path_factory):
    assert str(tmp_path_factory.getbasetemp()) not in page


@pytest.mark.long
def test_page_links_only_to_embedded_data(page):
    assert set(re.findall('(?:src|href)="([^":]*)', page)) == {"data"}


@pytest.mark.long
def test_every_image_is_saved_as_a_file(page, page_path):
    figure_paths = list(page_path.with_name("report_figures").glob("[!.]*"))
    assert figure_paths
    assert len(figure_paths) == page.count("<img")


@pytest.mark.long
def test_reports_do_not_modify_the_run(reports):
    assert {path: path.read_bytes() for path in reports.original_files} == reports.original_files


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--member 2", "member: 2 is out of range"),
        ("--out notes.txt", "ends in .html"),
        ("--data missing.csv", "no such file"),
    ],
    ids=["unknown_member", "wrong_extension", "missing_data_file"],
)
def test_invalid_option_is_rejected(options, message, capsys):
    assert cli.main(["report", str(TWO_MEMBER_GRU_PATH), *options.split()]) == 2
    assert message in capsys.readouterr().err


def test_command_passes_map_to_the_trial_reader(tmp_path, capsys):
    data_path = tmp_path / "trials.csv"
    data_path.write_text(format_trials())
    assert cli.main(["report", str(CHANGE_DETECTION_PATH), "--data", str(data_path), "--map", "correct:7=1"]) == 2
    assert "no row has '7' in column 'correct', for --map" in capsys.readouterr().err
