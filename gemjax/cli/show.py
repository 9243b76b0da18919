"""Print a config as YAML, with the value and description of every setting."""

from argparse import ArgumentParser, Namespace

import gemjax
from gemjax.cli import options
from gemjax.runs.console import print_result


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `gemjax show`.

    Args:
        parser: The command's parser.
    """
    options.add_config_arguments(parser)


def run_command(args: Namespace) -> None:
    """Load and validate the config, and print it.

    Args:
        args: The parsed arguments.
    """
    from gemjax.config.formatting import to_yaml

    config = gemjax.load_config(args.subject, args.overrides, plugins=args.plugins)
    print_result(to_yaml(config), end="")
