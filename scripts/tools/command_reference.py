"""Build docs/reference/commands.md from the argparse parsers.

argparse has no public API that lists a parser's arguments, so this module reads its private attributes.
"""

import argparse
import re

from gemjax.cli import build_parser
from scripts.tools.markdown_tables import format_table

INTRODUCTION = """# Commands

`gemjax COMMAND --help` prints the options of a command, and `gemjax --version` prints the version.
`python -m gemjax` is equivalent to `gemjax`. Commands write results to stdout, and progress and warnings to stderr."""
EXIT_STATUSES = """## Exit statuses

| Status | Meaning | Python exception |
| --- | --- | --- |
| 0 | Success. | |
| 1 | The run failed, for example because a member diverged or the disk was full. | `gemjax.RunError` |
| 2 | The input was invalid. Nothing was compiled or written. | `gemjax.InputError` |
| 128 + signal number | The command was interrupted by a signal. | |"""
GUIDE_LINKS = {
    "train": "[Training runs](../guides/training-runs.md)",
    "eval": "[Evaluation](../guides/analysis.md#evaluation)",
    "record": "[Recordings](../guides/analysis.md#recordings)",
    "report": "[Reports](../guides/analysis.md#reports)",
    "export": "[Export](../guides/policy-export.md#export)",
    "fit": "[Fitting human data](../guides/fitting.md)",
    "findings": "[Human findings](../explanation/human-findings.md)",
    "sweep": "[Sweeps](../guides/sweeps.md)",
    "list": "[Presets](presets.md)",
    "show": "[Settings](settings.md)",
}


def build_page() -> str:
    """Return the Markdown text of the commands page."""
    [subparsers] = [action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    commands = subparsers.choices
    overview_rows = [
        [f"[`{name}`](#gemjax-{name})", command.description or "", GUIDE_LINKS[name]]
        for name, command in commands.items()
    ]
    overview = format_table(("Command", "Purpose", "See also"), overview_rows)
    sections = [_format_command(name, command) for name, command in commands.items()]
    return "\n\n".join([INTRODUCTION, overview, EXIT_STATUSES, *sections])


def _format_command(name: str, command: argparse.ArgumentParser) -> str:
    """Return the section for one command: its usage line, and a table for each group of arguments."""
    default_groups = (command._positionals, command._optionals)
    arguments = [action for group in default_groups for action in group._group_actions if action.dest != "help"]
    usage_words = [_format_usage(action) for action in arguments if action.required or not action.option_strings]
    blocks = [
        f"## gemjax {name}",
        command.description,
        f"```text\ngemjax {name} {' '.join(usage_words)} [OPTIONS]\n```",
        _format_arguments(arguments),
    ]
    for group in command._action_groups:
        if group not in default_groups:
            blocks.append(f"**{_format_sentence(group.title)}** {_format_sentence(group.description)}")
            blocks.append(_format_arguments(group._group_actions))
    return "\n\n".join(filter(None, blocks))


def _format_arguments(actions: list[argparse.Action]) -> str:
    rows = []
    for action in actions:
        meaning = _format_sentence((action.help or "") % vars(action))
        if action.option_strings and action.required:
            meaning += " Required."
        if isinstance(action, argparse._AppendAction) and "repeat" not in meaning.lower():
            meaning += " Repeatable."
        # A vertical bar would end the table cell.
        alternatives = [f"`{part}`" for part in _format_syntax(action).split("|")]
        rows.append([" or ".join(alternatives), meaning])
    return format_table(("Argument", "Meaning"), rows)


def _format_syntax(action: argparse.Action) -> str:
    """Return an argument as a user types it, such as `--out RUN`."""
    if action.nargs == 0:
        return action.option_strings[-1]
    value = "|".join(action.choices) if action.choices else str(action.metavar or action.dest.upper())
    return " ".join([*action.option_strings[-1:], value])


def _format_usage(action: argparse.Action) -> str:
    templates: dict[int | str | None, str] = {"?": "[{0}]", "*": "[{0} ...]", "+": "{0} [{0} ...]"}
    return templates.get(action.nargs, "{0}").format(_format_syntax(action))


def _format_sentence(text: str | None) -> str:
    """Return a help string as a sentence, with its option names in code spans."""
    if not text:
        return ""
    return re.sub(r"(?<![`\w])--[\w=-]+", r"`\g<0>`", text[0].upper() + text[1:].rstrip(".") + ".")
