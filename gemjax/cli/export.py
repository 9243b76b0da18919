"""Export a trained policy to a file that needs only jax to run."""

from argparse import ArgumentParser, Namespace

import gemjax
from gemjax.cli import options
from gemjax.runs.console import print_result


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `gemjax export`.

    Args:
        parser: The command's parser.
    """
    parser.add_argument("run", metavar="RUN", help=options.RUN_HELP)
    parser.add_argument("--out", required=True, metavar="FILE.jax", help="the file to write")
    options.add_greedy_argument(parser)
    options.add_member_arguments(parser, default_member=0)


def run_command(args: Namespace) -> None:
    """Export one member's policy, and print the path of the file.

    Args:
        args: The parsed arguments.
    """
    run = gemjax.load_run(args.run, args.plugins)
    output_path = run.export(args.out, member=args.member, greedy=args.greedy, checkpoint=args.checkpoint)
    print_result(output_path)
