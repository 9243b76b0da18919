"""Train GEM with human-like memory limits on each paradigm, and test it for eleven findings about human memory."""

import json
from argparse import ArgumentParser, Namespace

import gemjax
from gemjax.config.plugins import load_plugins
from gemjax.runs.console import print_result


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of `gemjax findings`.

    Args:
        parser: The command's parser.
    """
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="settings to override in every paradigm, such as seeds=2"
    )
    parser.add_argument(
        "--out",
        default="runs/findings",
        metavar="DIR",
        help="the directory for the runs; runs that are already there are reused (default: %(default)s)",
    )
    parser.add_argument(
        "--only",
        type=int,
        action="append",
        default=[],
        metavar="N",
        help="test only the finding with this number; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print the results as one JSON object")


def run_command(args: Namespace) -> None:
    """Train or reuse the runs that the findings need, and print the result for each finding.

    Args:
        args: The parsed arguments.
    """
    load_plugins(args.plugins)
    findings = gemjax.replicate(args.out, args.overrides, only=args.only)
    from gemjax.findings.replication import format_findings

    print_result(json.dumps({"findings": findings}) if args.json else format_findings(findings))
