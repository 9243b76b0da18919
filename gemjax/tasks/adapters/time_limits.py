"""Detecting whether a gymnax environment sets its time limit, or only inherits the default of 1 from `EnvParams`."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator

from gymnax.environments.environment import Environment, EnvParams

from gemjax.settings.base import INT32_MAX
from gemjax.tasks.adapters.types import EnvironmentParams, JaxEnvironment

TIME_LIMIT_FIELD = "max_steps_in_episode"
NO_TIME_LIMIT = INT32_MAX - 1


def omits_time_limit(params: EnvironmentParams, env: JaxEnvironment, factory: Callable[..., object]) -> bool:
    """Return whether the time limit in `params` is the default that they inherit from `EnvParams`.

    `EnvParams()` equals `EnvParams(max_steps_in_episode=1)`, so only the source code distinguishes them.

    Args:
        params: The environment's params.
        env: The environment. The source of its class and of its base classes is searched.
        factory: The class or function that created `env`. Its source is searched too.
    """
    defining_class = next((base for base in type(params).__mro__ if TIME_LIMIT_FIELD in vars(base)), None)
    if defining_class is not EnvParams or getattr(params, TIME_LIMIT_FIELD) != 1:
        return False
    params_class_name = type(params).__name__
    definitions = {*type(env).__mro__, inspect.unwrap(factory)} - set(Environment.__mro__)
    for definition in definitions:
        if any(_sets_time_limit(node, params_class_name) for node in _walk_source(definition)):
            return False
    return True


def _walk_source(definition: Callable[..., object]) -> Iterator[ast.AST]:
    """Yield the syntax nodes of a class or function, and those of the module constants that it reads."""
    try:
        definition_tree = ast.parse(textwrap.dedent(inspect.getsource(definition)))
        module_lines, _ = inspect.findsource(definition)
        module_tree = ast.parse("".join(module_lines))
    except (OSError, TypeError, SyntaxError):  # it has no source file, or is a lambda inside a longer statement
        return
    yield from ast.walk(definition_tree)
    read_names = _get_names(definition_tree, ast.Load)
    for statement in module_tree.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and _get_names(statement, ast.Store) & read_names:
            yield from ast.walk(statement)


def _get_names(tree: ast.AST, context: type[ast.expr_context]) -> set[str]:
    """Return the variables that `tree` reads if `context` is `ast.Load`, or assigns if it is `ast.Store`."""
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _sets_time_limit(node: ast.AST, params_class_name: str) -> bool:
    """Return whether `node` passes the time limit by keyword, or as the first argument of the params class."""
    if isinstance(node, ast.keyword):
        return node.arg == TIME_LIMIT_FIELD
    if not isinstance(node, ast.Call) or not node.args:
        return False
    callee_name = ast.unparse(node.func).split(".")[-1]
    return callee_name == params_class_name
