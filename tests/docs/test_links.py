"""Relative links in the Markdown pages point to files and headings that exist."""

import re

from helpers import REPOSITORY_DIRECTORY

PAGE_PATHS = [*REPOSITORY_DIRECTORY.glob("*.md"), *(REPOSITORY_DIRECTORY / "docs").rglob("*.md")]
RELATIVE_LINK_PATTERN = re.compile(r"\]\(([\w./-]*)(?:#([\w-]+))?\)")


def list_links():
    """Return the page, the target's path and the anchor, which may be empty, of each link outside inline code."""
    links = []
    for page_path in PAGE_PATHS:
        text = re.sub("`.*?`", "", page_path.read_text(encoding="utf-8"))
        for target, anchor in RELATIVE_LINK_PATTERN.findall(text):
            links.append((page_path.name, page_path.parent / (target or page_path.name), anchor))
    assert links
    return links


def list_anchors(page_path):
    headings = re.findall("^#+ (.*)", page_path.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_link_targets_exist():
    broken_links = [(page_name, target) for page_name, target, _ in list_links() if not target.exists()]
    assert broken_links == []


def test_link_anchors_match_headings():
    broken_links = [
        (page_name, target.name, anchor)
        for page_name, target, anchor in list_links()
        if anchor and anchor not in list_anchors(target)
    ]
    assert broken_links == []
