"""Evaluate each member of a run on new episodes."""

import json
from argparse import ArgumentParser, Namespace

import gemjax
from gemjax.cli import options
from gemjax.runs.console import print_result


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `gemjax eval`.

    Args:
        parser: The command's parser.
    """
    options.add_evaluation_arguments(parser, default_episodes=2000, default_member=None)
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="KEY=A,B,...",
        help="evaluate once for each value of KEY, which is a task setting, a numeric agent setting, noise or lesion; "
        "repeat the option to evaluate every combination",
    )
    output_format_group = parser.add_mutually_exclusive_group()
    output_format_group.add_argument("--json", action="store_true", help="print the results as one JSON object")
    output_format_group.add_argument(
        "--csv", action="store_true", help="print the results as CSV, with one row for each member"
    )


def run_command(args: Namespace) -> None:
    """Evaluate the run, once or at each point of `--vary`, and print the scores.

    Args:
        args: The parsed arguments.
    """
    from gemjax.config.files import parse_value_lists
    from gemjax.config.formatting import to_csv
    from gemjax.evaluation.formatting import build_evaluation_rows, format_evaluation_summary

    grid = parse_value_lists(args.vary)
    evaluation_options = options.get_keyword_arguments(args, *options.EVALUATION_OPTION_NAMES)
    run = gemjax.load_run(args.subject, args.plugins)
    if grid:
        results = gemjax.vary(run, grid, args.overrides, **evaluation_options)
    else:
        results = [gemjax.evaluate(run, args.overrides, **evaluation_options)]

    if args.json:
        output = json.dumps({"points": results} if grid else results[0])
    elif args.csv:
        output = to_csv(build_evaluation_rows(results)).rstrip("\n")
    else:
        output = format_evaluation_summary(results)
    print_result(output)
