"""Ruff checks that an `Args` section is complete, but has no rule that one is present. This test adds that rule."""

import ast

import pytest
from helpers import REPOSITORY_DIRECTORY


def is_public(name):
    return not name.startswith("_") or name in ("__init__", "__call__")


def iterate_public_functions(scope):
    for node in scope.body:
        if isinstance(node, ast.ClassDef) and is_public(node.name):
            yield from iterate_public_functions(node)
        elif isinstance(node, ast.FunctionDef) and is_public(node.name):
            yield node


def lacks_args_section(function):
    """Return whether `function` has parameters, does not inherit its documentation, and has no `Args` section."""
    parameter_names = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)} - {"self", "cls"}
    decorators = {ast.unparse(decorator) for decorator in function.decorator_list}
    if not parameter_names or decorators & {"override", "overload"}:
        return False
    return "Args:" not in (ast.get_docstring(function) or "")


def list_undocumented_functions(source):
    return [function.name for function in iterate_public_functions(ast.parse(source)) if lacks_args_section(function)]


def test_missing_section_is_detected():
    assert list_undocumented_functions('def add_one(x):\n    """Return x plus 1."""') == ["add_one"]


@pytest.mark.parametrize("package", ["gemjax", "scripts"])
def test_every_public_function_documents_its_parameters(package):
    names_by_path = {
        str(path): list_undocumented_functions(path.read_bytes())
        for path in (REPOSITORY_DIRECTORY / package).rglob("*.py")
    }
    assert {path: names for path, names in names_by_path.items() if names} == {}
