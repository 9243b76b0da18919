"""Arguments that several commands share."""

from argparse import ArgumentParser, Namespace
from typing import Any

RUN_HELP = "the run's directory"

EVALUATION_OPTION_NAMES = ("episodes", "lesions", "noise", "greedy", "member", "checkpoint")
"""The `dest` names of the options that `add_evaluation_arguments` adds."""
TRIAL_TABLE_OPTION_NAMES = (
    "subject",
    "correct",
    "error",
    "response",
    "answer",
    "delay",
    "set_size",
    "where",
    "map",
    "unit",
    "chance",
)
"""The `dest` names of the options that `add_trial_table_arguments` adds."""

_HELP_BY_COLUMN_OPTION = {
    "--subject": "the column that identifies the participant",
    "--correct": "the column that says whether the response was correct",
    "--error": "the column with the angular error of the response; an alternative to --correct",
    "--response": "the column with the response, which is compared with --answer; an alternative to --correct",
    "--answer": "the column with the correct answer",
    "--delay": "the column with the duration of the delay, in any unit",
    "--set-size": "the column with the number of items to remember",
}


def add_source_arguments(parser: ArgumentParser, metavar: str, help_text: str) -> None:
    """Add the positional arguments `subject`, which is a config, run or sweep, and `overrides`.

    Args:
        parser: The command's parser.
        metavar: The name of `subject` in the command's help.
        help_text: The description of `subject`.
    """
    parser.add_argument("subject", metavar=metavar, help=help_text)
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="settings to override; --key=value is also accepted"
    )


def add_config_arguments(parser: ArgumentParser) -> None:
    """Add the positional arguments `subject`, which is a config, and `overrides`.

    Args:
        parser: The command's parser.
    """
    add_source_arguments(parser, "CONFIG", "the name of a preset, or the path of a YAML file")


def add_evaluation_arguments(parser: ArgumentParser, default_episodes: int, default_member: int | None) -> None:
    """Add the arguments of a command that plays episodes with a trained run.

    Args:
        parser: The command's parser.
        default_episodes: The default of `--episodes`.
        default_member: The default of `--member`. `None` selects all members.
    """
    add_source_arguments(parser, "RUN", RUN_HELP)
    parser.add_argument(
        "--episodes",
        type=int,
        default=default_episodes,
        metavar="N",
        help="the number of episodes for each member (default: %(default)s)",
    )
    parser.add_argument(
        "--lesion",
        action="append",
        default=[],
        dest="lesions",
        metavar="NAME[@PHASE]",
        help="disable a part of the agent, optionally in only one phase of each trial; may be repeated",
    )
    parser.add_argument(
        "--noise",
        type=float,
        metavar="SD",
        help="add Gaussian noise with this standard deviation to the content layer on each step",
    )
    add_greedy_argument(parser)
    add_member_arguments(parser, default_member)


def add_greedy_argument(parser: ArgumentParser) -> None:
    """Add `--greedy`.

    Args:
        parser: The command's parser.
    """
    parser.add_argument("--greedy", action="store_true", help="take the most probable action instead of sampling one")


def add_member_arguments(parser: ArgumentParser, default_member: int | None) -> None:
    """Add `--member` and `--checkpoint`, which select the trained parameters to use.

    Args:
        parser: The command's parser.
        default_member: The default of `--member`. `None` selects all members.
    """
    default_text = "all members" if default_member is None else str(default_member)
    parser.add_argument(
        "--member",
        type=int,
        default=default_member,
        metavar="I",
        help=f"the index of the member to use, starting at 0 (default: {default_text})",
    )
    parser.add_argument(
        "--checkpoint",
        default="latest",
        metavar="CHECKPOINT",
        help="the checkpoint to use: latest, best, or a step number (default: %(default)s)",
    )


def add_trial_table_arguments(parser: ArgumentParser) -> None:
    """Add the options that describe a table of human trials.

    Args:
        parser: The command's parser.
    """
    group = parser.add_argument_group(
        "trial table",
        "COL is a column's name, or its number starting at 1. A column with a conventional name needs no option.",
    )
    for option, help_text in _HELP_BY_COLUMN_OPTION.items():
        group.add_argument(option, metavar="COL", help=help_text)
    group.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="COL=VALUE",
        help="use only the rows that have this value in this column; may be repeated",
    )
    group.add_argument(
        "--map",
        action="append",
        default=[],
        metavar="COL:VALUE=VALUE",
        help="replace a value in a column, as in response:f=same or delay:long=4; may be repeated",
    )
    group.add_argument(
        "--unit", metavar="UNIT", help="the unit of angles: degrees, radians, or the number that equals a full circle"
    )
    group.add_argument(
        "--chance",
        type=float,
        metavar="P",
        help="the accuracy of guessing in your experiment (default: the chance level of the run's task)",
    )


def get_keyword_arguments(args: Namespace, *names: str) -> dict[str, Any]:
    """Select parsed options, to pass them to the Python function whose parameters have the same names.

    Args:
        args: The parsed arguments.
        *names: The `dest` names of the options.

    Returns:
        The value of each option, by name.
    """
    return {name: getattr(args, name) for name in names}
