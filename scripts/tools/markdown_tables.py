"""Markdown tables for the generated reference pages."""

from collections.abc import Iterable, Sequence


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table.

    Args:
        header: The column names.
        rows: The cells of each row.
    """
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(_format_row(cells) for cells in lines)


def _format_row(cells: Sequence[str]) -> str:
    single_line_cells = [" ".join(cell.split()) for cell in cells]
    return f"| {' | '.join(single_line_cells)} |"
