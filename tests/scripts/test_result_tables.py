"""The results pages and the README agree with the data files."""

import pytest

from scripts import result_records
from scripts.experiments.popgym_tasks import PUBLISHED_RETURNS
from scripts.result_records import (
    REPOSITORY_ROOT,
    RESULTS_DIRECTORY,
    Provenance,
    Quantity,
    Record,
    Table,
    read_record,
    write_record,
)
from scripts.tools.result_tables import PAGE_PATHS, TABLE_BLOCK, render_page

PAGE = "Before\n\n<!-- table scores from first second -->\nstale\n<!-- end table -->\n\nAfter\n"


def write_scores(name, columns=("Agent", "Score"), is_tree_modified=False, note=""):
    provenance = Provenance(
        command="run",
        commit="abc1234",
        is_tree_modified=is_tree_modified,
        hardware="CPU",
        is_transcribed=False,
        note=note,
    )
    table = Table(id="scores", columns=columns, rows=[[name, Quantity.from_values(0.5, 2)]])
    write_record(name, Record(provenance=provenance, tables=[table]))


def read_prose(relative_path):
    """Return a file's text, with each run of whitespace replaced by one space."""
    return " ".join((REPOSITORY_ROOT / relative_path).read_text(encoding="utf-8").split())


def get_row(record_name, table_id, label):
    table = read_record(record_name).get_table(table_id)
    [row] = [row for row in table.rows if row[0] == label]
    return dict(zip(table.columns, row, strict=True))


@pytest.fixture
def empty_results_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(result_records, "RESULTS_DIRECTORY", tmp_path)


@pytest.mark.usefixtures("empty_results_directory")
def test_tables_are_concatenated_between_markers():
    write_scores("first")
    write_scores("second", is_tree_modified=True, note="A note.")
    assert render_page(PAGE).split("\n\n") == [
        "Before",
        "<!-- table scores from first second -->",
        "| Agent | Score |\n| --- | --- |\n| first | 0.50 |\n| second | 0.50 |",
        "<small>Data: [first](../results/first.json) at abc1234; "
        "[second](../results/second.json) at abc1234 with uncommitted changes. A note.</small>",
        "<!-- end table -->",
        "After\n",
    ]


@pytest.mark.usefixtures("empty_results_directory")
def test_tables_with_different_columns_are_rejected():
    write_scores("first")
    write_scores("second", columns=("Agent", "Return"))
    with pytest.raises(ValueError, match="different columns"):
        render_page(PAGE)


def test_missing_end_marker_is_rejected():
    with pytest.raises(ValueError, match="end table"):
        render_page(PAGE.replace("<!-- end table -->", "") + PAGE)


@pytest.mark.parametrize("path", PAGE_PATHS, ids=lambda path: path.name)
def test_page_is_current(path):
    text = path.read_text(encoding="utf-8")
    assert text == render_page(text), "Run `python -m scripts.tools.result_tables`."


def test_every_recorded_table_is_shown_once():
    shown = []
    for path in PAGE_PATHS:
        for block in TABLE_BLOCK.finditer(path.read_text(encoding="utf-8")):
            shown += [(name, block["table_id"]) for name in block["record_names"].split()]
    recorded = []
    for path in RESULTS_DIRECTORY.rglob("*.json"):
        name = path.relative_to(RESULTS_DIRECTORY).with_suffix("").as_posix()
        recorded += [(name, table.id) for table in read_record(name).tables]
    assert sorted(shown) == sorted(recorded)


@pytest.mark.parametrize("family", PUBLISHED_RETURNS)
def test_recorded_published_returns_match_script(family):
    row = get_row("popgym_tasks", "tasks", family)
    recorded = tuple(cell.values[0] for column, cell in row.items() if column.endswith("published"))
    assert recorded == PUBLISHED_RETURNS[family]


def test_readme_gives_recorded_popgym_scores():
    gem = get_row("popgym_tasks", "summary", "GEM")
    amago = get_row("popgym_tasks", "summary", "AMAGO (approximate)")
    readme = read_prose("README.md")
    assert f"a mean of {gem['Mean']} and a median of {gem['Median']}" in readme
    assert f"about {amago['Mean']}" in readme
    assert f"about {amago['Median']}" in readme


@pytest.mark.parametrize("path", ["README.md", "docs/reference/results.md"])
@pytest.mark.parametrize("phrase", ["AMAGO", "lower bound"])
def test_popgym_claim_is_qualified(path, phrase):
    assert phrase in read_prose(path)


def test_readme_gives_recorded_rate_during_learning():
    rate = get_row("one_off/training_phases", "rates", "Until 95% accuracy")["Thousands of steps/s"]
    assert f"about {rate}k steps/s while it learns" in read_prose("README.md")


def test_readme_gives_recorded_rate_relative_to_memorax():
    gem = get_row("speed/peers", "throughput", "GEM, preset `dms`")
    [ratio] = gem["Ratio"].values
    assert f"{gem['Thousands of steps/s']}k, which is {ratio:.1f} times" in read_prose("README.md")
