"""Train many combinations of settings, and rank them by score."""

from argparse import ArgumentParser, Namespace

import gemjax
from gemjax.cli import options
from gemjax.runs.console import print_result


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `gemjax sweep`.

    Args:
        parser: The command's parser.
    """
    options.add_source_arguments(
        parser, "SWEEP", "the name of a preset sweep, the path of a YAML file, or an existing sweep's directory"
    )
    parser.add_argument(
        "--out", metavar="DIR", help="the sweep directory to create, to resume, or to share with other workers"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="validate the sweep and list its points, without training"
    )


def run_command(args: Namespace) -> None:
    """Run the sweep and print its results, or with `--dry-run` print its points.

    Args:
        args: The parsed arguments.
    """
    from gemjax.sweeps.launch import describe_sweep

    if args.dry_run:
        print_result(describe_sweep(args.subject, args.overrides, plugins=args.plugins))
    else:
        print_result(gemjax.sweep(args.subject, args.overrides, out=args.out, plugins=args.plugins))
