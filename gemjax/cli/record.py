"""Record one member's behaviour and activity to a NetCDF or NWB file."""

from argparse import ArgumentParser, Namespace

import gemjax
from gemjax.cli import options
from gemjax.runs.console import print_result


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `gemjax record`.

    Args:
        parser: The command's parser.
    """
    options.add_evaluation_arguments(parser, default_episodes=1000, default_member=0)
    parser.add_argument(
        "--out", required=True, metavar="FILE.nc|FILE.nwb", help="the file to write; its extension selects the format"
    )
    parser.add_argument(
        "--steps", type=int, metavar="N", help="the maximum number of steps to record in each episode (default: all)"
    )


def run_command(args: Namespace) -> None:
    """Record the episodes, and print the path of the file.

    Args:
        args: The parsed arguments.
    """
    recording_options = options.get_keyword_arguments(args, *options.EVALUATION_OPTION_NAMES, "out", "steps")
    run = gemjax.load_run(args.subject, args.plugins)
    recording = gemjax.record(run, args.overrides, **recording_options)
    recording.close()
    print_result(args.out)
