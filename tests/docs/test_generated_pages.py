"""The reference pages match the code and the presets that they describe."""

import importlib
import inspect
import re

import pytest

from scripts.tools.reference_pages import PAGE_BUILDERS, REFERENCE_DIRECTORY, render_page

PUBLIC_MODULES = [
    "gemjax",
    "gemjax.agents",
    "gemjax.memory",
    "gemjax.motivation",
    "gemjax.spatial",
    "gemjax.study",
    "gemjax.tasks",
    "gemjax.templates",
    "gemjax.timeline",
]


@pytest.mark.parametrize("file_name", PAGE_BUILDERS)
def test_generated_page_is_current(file_name):
    committed_text = (REFERENCE_DIRECTORY / file_name).read_text(encoding="utf-8")
    assert committed_text == render_page(file_name), "Run `python -m scripts.tools.reference_pages`."


@pytest.mark.parametrize("module_name", PUBLIC_MODULES)
def test_api_page_lists_every_public_name(module_name):
    page = (REFERENCE_DIRECTORY / "api.md").read_text(encoding="utf-8")
    listed_names = set(re.findall(r"^::: (\S+)", page, re.MULTILINE))
    module = importlib.import_module(module_name)
    public_names = {f"{module_name}.{name}" for name in module.__all__ if not inspect.ismodule(getattr(module, name))}
    assert public_names - listed_names == set()
