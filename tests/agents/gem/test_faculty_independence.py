"""GEM's own modules use faculties only through the base class `Faculty`."""

import re
from pathlib import Path

import gemjax
from gemjax.agents import AGENTS
from gemjax.agents.gem.faculties import FACULTIES


def test_gem_modules_name_no_faculty():
    faculty_names = "|".join(FACULTIES.keys() - AGENTS.keys())  # a memory is both a faculty and an agent
    # The lookahead excludes calls such as `items()`.
    pattern = re.compile(rf"\b(?:{faculty_names})\b(?!\(\))|gem\.faculties\.", re.IGNORECASE)
    paths = list((Path(gemjax.__file__).parent / "agents" / "gem").glob("*.py"))
    mentions = [(path.name, mention) for path in paths for mention in pattern.findall(path.read_text("utf-8"))]
    assert len(paths) > 4
    assert mentions == []
