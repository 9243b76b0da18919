"""Rebuild the tables of the results and performance pages from the data files in docs/results/.

A page marks each table with a pair of comments, and the text between them is replaced:

    <!-- table TABLE_ID from RECORD_NAME ... -->
    <!-- end table -->

If the comment names several records, their tables of that id are concatenated.
"""

import argparse
import re

from scripts.result_records import REPOSITORY_ROOT, Record, Table, read_record
from scripts.tools.markdown_tables import format_table

PAGE_PATHS = [REPOSITORY_ROOT / "docs" / "reference" / name for name in ("results.md", "performance.md")]
TABLE_BLOCK = re.compile(
    r"(?P<marker><!-- table (?P<table_id>\w+) from (?P<record_names>[\w/ ]+) -->)(?P<body>.*?)<!-- end table -->",
    re.DOTALL,
)


def format_result_table(table: Table) -> str:
    """Return a table as Markdown.

    Args:
        table: The table to format.
    """
    rows = []
    for row in table.rows:
        rows.append(["" if cell is None else str(cell) for cell in row])
    return format_table(table.columns, rows)


def render_page(text: str) -> str:
    """Return the text of a page with each marked table rebuilt from its records.

    Args:
        text: The page's current Markdown.

    Raises:
        ValueError: If a table has no end marker, or if concatenated tables have different columns.
    """
    if text.count("<!-- table ") != len(TABLE_BLOCK.findall(text)):
        raise ValueError("Each table needs `<!-- table TABLE_ID from RECORD_NAME -->` and then `<!-- end table -->`.")
    return TABLE_BLOCK.sub(_render_block, text)


def _render_block(block: re.Match[str]) -> str:
    table_id = block["table_id"]
    records = {name: read_record(name) for name in block["record_names"].split()}
    tables = [record.get_table(table_id) for record in records.values()]
    columns = tables[0].columns
    if any(table.columns != columns for table in tables):
        raise ValueError(f"Table {table_id} has different columns in the records {', '.join(records)}.")
    combined = Table(id=table_id, columns=columns, rows=[row for table in tables for row in table.rows])
    caption = _format_caption(table_id, records)
    return "\n\n".join([block["marker"], format_result_table(combined), caption, "<!-- end table -->"])


def _format_caption(table_id: str, records: dict[str, Record]) -> str:
    """Return a line that links each record, and gives its commits and its note."""
    sources = []
    for name, record in records.items():
        commits = record.get_table(table_id).row_commits or [record.provenance.commit]
        revision = ", ".join(dict.fromkeys(commits))
        if record.provenance.is_tree_modified:
            revision += " with uncommitted changes"
        sources.append(f"[{name}](../results/{name}.json) at {revision}")
    notes = dict.fromkeys(record.provenance.note for record in records.values())
    caption = " ".join([f"Data: {'; '.join(sources)}.", *filter(None, notes)])
    return f"<small>{caption}</small>"


def main() -> None:
    """Rewrite the tables of each page in `PAGE_PATHS`."""
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    for path in PAGE_PATHS:
        path.write_text(render_page(path.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
