"""A Griffe extension that gives Flax modules and structs a constructor signature on the API page.

Flax makes these classes dataclasses at run time, which Griffe cannot see in the source.
"""

import griffe

FLAX_DATACLASS_MARKERS = {"flax.linen.Module", "flax.struct.PyTreeNode", "flax.struct.dataclass"}


class FlaxSignatures(griffe.Extension):
    """Decorate each Flax class with `dataclass`, so that Griffe derives `__init__` from its fields."""

    def on_package(self, *, pkg: griffe.Module, **kwargs: object) -> None:
        """Decorate the Flax classes of a package that has been loaded.

        Args:
            pkg: The package.
            **kwargs: Other arguments of the event, which are unused.
        """
        _decorate_flax_classes(pkg)


def _decorate_flax_classes(module: griffe.Module) -> None:
    for member in module.members.values():
        if isinstance(member, griffe.Module):
            _decorate_flax_classes(member)
        elif isinstance(member, griffe.Class) and _is_flax_dataclass(member):
            decorator = griffe.ExprName("dataclass", parent="dataclasses")
            member.decorators.append(griffe.Decorator(decorator, lineno=None, endlineno=None))


def _is_flax_dataclass(class_: griffe.Class) -> bool:
    bases = [base for ancestor in (class_, *class_.mro()) for base in ancestor.bases]
    expressions = [*bases, *(decorator.value for decorator in class_.decorators)]
    paths = {expression.canonical_path for expression in expressions if isinstance(expression, griffe.Expr)}
    return not paths.isdisjoint(FLAX_DATACLASS_MARKERS)
