"""Fit a trained agent to human trials, and compare it with standard models."""

import json
import os
from argparse import ArgumentParser, Namespace

import gemjax
from gemjax.cli import options
from gemjax.runs.console import print_result


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `gemjax fit`.

    Args:
        parser: The command's parser.
    """
    parser.add_argument("run", metavar="RUN", help=options.RUN_HELP)
    parser.add_argument("files", nargs="+", metavar="FILE", help="tables of human data, with one row for each trial")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="settings to override, as in gemjax eval")
    options.add_trial_table_arguments(parser)
    options.add_member_arguments(parser, default_member=0)
    parser.add_argument(
        "--json",
        action="store_true",
        help="print the results as one JSON object, including each participant's fitted parameters",
    )


def run_command(args: Namespace) -> None:
    """Fit the agent and the standard models to the trials, and print the results.

    Args:
        args: The parsed arguments.
    """
    # argparse cannot tell where `files` ends and `overrides` starts. The first argument is always a file.
    first_file, *remaining_arguments = args.files + args.overrides
    files = [first_file]
    overrides = []
    for argument in remaining_arguments:
        if _is_override(argument):
            overrides.append(argument)
        else:
            files.append(argument)

    fit_options = options.get_keyword_arguments(args, "member", "checkpoint", *options.TRIAL_TABLE_OPTION_NAMES)
    run = gemjax.load_run(args.run, args.plugins)
    result = gemjax.fit(run, files, overrides, **fit_options)
    print_result(json.dumps(result.to_dict()) if args.json else result)


def _is_override(argument: str) -> bool:
    """Return whether `argument` is `key=value`, and not the path of a file that contains an equals sign."""
    return "=" in argument and not os.path.isfile(argument)  # noqa: PTH113 (pathlib raises on names that are too long)
