"""Rendering of report sections as one HTML page.

All text is escaped in this module. The page's content security policy forbids loading any other resource.
"""

import base64
import html
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from gemjax.reports.files import format_figure_name, write_report_files

MIME_TYPES = {"png": "image/png", "svg": "image/svg+xml", "gif": "image/gif"}
FIGURE_DPI = 130
CSS_PIXELS_PER_INCH = 90  # sets the displayed width of a figure
HTML_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<style>
body { font: 16px/1.45 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em; color: #222; }
h1, p, figcaption { overflow-wrap: anywhere; }
h2 { font-size: 1.2em; margin: 1.8em 0 0; border-top: 1px solid #ddd; padding-top: 0.8em; }
.summary { font-size: 1.05em; max-width: 48em; }
figure { margin: 0.6em 0 0; }
figcaption { font-size: 0.9em; margin: 0.3em 0; max-width: 54em; }
img { max-width: 100%; }
section { overflow-x: auto; }
table { border-collapse: collapse; font-size: 0.85em; font-variant-numeric: tabular-nums; }
th, td { padding: 0.15em 1em 0.15em 0; text-align: left; vertical-align: top; }
th { border-bottom: 1px solid #999; }
pre { font-size: 0.8em; }
</style>
"""


@dataclass(frozen=True)
class ReportSection:
    """One numbered figure, table or listing of a report, under its own heading.

    Attributes:
        title: The heading, which also names the figure's file.
        caption: The caption, without its number.
        body: A figure, the bytes of a GIF, the rows of a table with the header first, or text for a collapsed listing.
        summary_sentence: A sentence for the summary at the top of the page.
        is_agent_data: False if the section shows the user's data, whose chance level can differ from the task's.
    """

    title: str
    caption: str
    body: Figure | bytes | Sequence[Sequence[str]] | str
    summary_sentence: str = ""
    is_agent_data: bool = True


def write_page(
    path: Path, title: str, introduction: str, sections: Iterable[ReportSection], figure_format: str
) -> None:
    """Write a page with embedded images, and save each image in the directory `STEM_figures` beside it.

    Args:
        path: The path of the page.
        title: The title of the page.
        introduction: The start of the summary. The sections' summary sentences follow it.
        sections: The sections, in page order.
        figure_format: `png` or `svg`.

    Raises:
        InputError: The page or an image would overwrite a file that was modified or not written by gemjax.
    """
    sections = list(sections)
    summary_sentences = [section.summary_sentence for section in sections if section.summary_sentence]
    summary = html.escape(" ".join([introduction, *summary_sentences]))
    heading = html.escape(title)
    fragments = [HTML_HEAD, f"<title>{heading}</title><h1>{heading}</h1><p class=summary>{summary}</p>"]
    images: dict[str, bytes] = {}
    counts_by_kind: Counter[str] = Counter()
    for section in sections:
        body = section.body
        if isinstance(body, Figure | bytes):
            kind = "Figure"
            suffix = figure_format if isinstance(body, Figure) else "gif"
            image = _render_figure(body, figure_format) if isinstance(body, Figure) else body
            images[format_figure_name(section.title, suffix, used_names=images)] = image
            body_html = _format_image(section, image, suffix)
        elif isinstance(body, str):
            kind = "Listing"
            body_html = f"<details><summary>Show</summary><pre>{html.escape(body)}</pre></details>"
        else:
            kind = "Table"
            body_html = _format_table(body)
        counts_by_kind[kind] += 1
        fragments.append(_format_section(section, body_html, kind, counts_by_kind[kind]))
    fragments.append("</html>\n")
    write_report_files(path, "\n".join(fragments).encode(errors="replace"), images)


def _format_section(section: ReportSection, body_html: str, kind: str, number: int) -> str:
    """Return the HTML of a section. The caption is below a figure, and above a table or listing."""
    caption_html = f"<figcaption><b>{kind} {number}.</b> {html.escape(section.caption)}</figcaption>"
    content = body_html + caption_html if kind == "Figure" else caption_html + body_html
    return f"<section><h2>{html.escape(section.title)}</h2><figure>{content}</figure></section>"


def _format_image(section: ReportSection, image: bytes, suffix: str) -> str:
    """Return an `img` element that embeds `image` as a data URL."""
    width_attribute = ""
    if isinstance(section.body, Figure):
        width_attribute = f' width="{CSS_PIXELS_PER_INCH * section.body.get_figwidth():.0f}"'
    url = f"data:{MIME_TYPES[suffix]};base64,{base64.b64encode(image).decode()}"
    return f'<img alt="{html.escape(section.caption)}"{width_attribute} src="{url}">'


def _format_table(rows: Sequence[Sequence[str]]) -> str:
    rows_html = "".join(_format_table_row(row, "th" if index == 0 else "td") for index, row in enumerate(rows))
    return f"<table>{rows_html}</table>"


def _format_table_row(cells: Sequence[str], tag: str) -> str:
    cells_html = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)
    return f"<tr>{cells_html}</tr>\n"


def _render_figure(figure: Figure, figure_format: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=figure_format, dpi=FIGURE_DPI)
    return buffer.getvalue()
