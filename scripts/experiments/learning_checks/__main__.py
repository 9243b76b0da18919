"""Check that small agents learn what they should. Each module of this package trains one, and bounds its scores."""

import argparse
import importlib
import pkgutil

from scripts.experiments import learning_checks
from scripts.harness import Checks, add_only_option


def list_check_names() -> list[str]:
    """Return the name of each module of this package that has a check."""
    return [module.name for module in pkgutil.iter_modules(learning_checks.__path__) if module.name != "__main__"]


def run_check(name: str, checks: Checks) -> None:
    """Run one module's `measure_NAME`, and compare each figure with the closed interval in its `BOUNDS`.

    Args:
        name: The module's name.
        checks: Where the outcomes are printed and counted.
    """
    module = importlib.import_module(f"{learning_checks.__name__}.{name}")
    figures = getattr(module, f"measure_{name}")()
    for key, (low, high) in module.BOUNDS.items():
        checks.check_bound(
            f"{name}: {key}, from {low:g} to {high:g}", f"{figures[key]:.4g}", low <= figures[key] <= high
        )


def main() -> None:
    """Run the checks that `--only` selects, and exit with status 1 if a bound is missed."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_only_option(parser, list_check_names())
    checks = Checks()
    for name in parser.parse_args().only or list_check_names():
        run_check(name, checks)
    checks.exit_with_status()


if __name__ == "__main__":
    main()
