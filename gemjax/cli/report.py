"""Write an HTML report on a run, on a sweep, or on a comparison of several runs."""

from argparse import ArgumentParser, Namespace

import gemjax
from gemjax.cli import options
from gemjax.runs.console import print_result


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `gemjax report`.

    Args:
        parser: The command's parser.
    """
    parser.add_argument(
        "directories", nargs="+", metavar="RUN", help="the directory of a run or sweep, or several runs to compare"
    )
    parser.add_argument(
        "--out", metavar="FILE.html", help="the file to write (default: report.html in the first directory)"
    )
    parser.add_argument(
        "--format", choices=["png", "svg"], default="png", help="the image format of the figures (default: %(default)s)"
    )
    options.add_member_arguments(parser, default_member=0)
    parser.add_argument(
        "--data", metavar="FILE.csv", help="a table of human trials; the report then includes the agent's fit to them"
    )
    options.add_trial_table_arguments(parser)


def run_command(args: Namespace) -> None:
    """Write the report, and print its path.

    Args:
        args: The parsed arguments.
    """
    report_options = options.get_keyword_arguments(
        args, "member", "checkpoint", "out", "format", "data", *options.TRIAL_TABLE_OPTION_NAMES
    )
    report_path = gemjax.report(*args.directories, plugins=args.plugins, **report_options)
    print_result(report_path)
