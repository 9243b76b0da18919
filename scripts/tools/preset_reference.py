"""Build docs/reference/presets.md from the files in configs/."""

import itertools
from pathlib import Path

from ruamel.yaml import YAML

import gemjax
from scripts.tools.markdown_tables import format_table

CONFIG_DIRECTORY = Path(__file__).parents[2] / "configs"
INTRODUCTION = """# Presets

A preset is a config or a sweep that is installed with gemjax. Its source is `configs/NAME.yaml` or
`configs/sweeps/NAME.yaml`. `gemjax list` prints the names.

## Configs

Train one with `gemjax train NAME`, and print all of its settings with `gemjax show NAME`. "Steps" is `train.steps`,
the number of environment steps for each member."""
SWEEP_INTRODUCTION = """## Sweeps

Run one with `gemjax sweep NAME`. Add `--dry-run` to list its points without training."""


def build_page() -> str:
    """Return the Markdown text of the presets page."""
    config_rows = [_describe_config(path) for path in sorted(CONFIG_DIRECTORY.glob("*.yaml"))]
    sweep_rows = [_describe_sweep(path) for path in sorted(CONFIG_DIRECTORY.glob("sweeps/*.yaml"))]
    config_table = format_table(("Preset", "Description", "Task", "Agent", "Steps", "Extends"), config_rows)
    sweep_table = format_table(("Sweep", "Description", "Method", "Parameters"), sweep_rows)
    return "\n\n".join([INTRODUCTION, config_table, SWEEP_INTRODUCTION, sweep_table])


def _describe_config(path: Path) -> list[str]:
    config = gemjax.load_config(path, plugins=["popgym"] if path.stem == "popgym" else [])
    parent = YAML(typ="safe").load(path).get("extends")
    return [
        f"`{path.stem}`",
        _read_description(path),
        f"`{config.task.id}`",
        f"`{config.agent.kind}`",
        f"{config.train.steps:,}",
        f"`{parent}`" if parent else "",
    ]


def _describe_sweep(path: Path) -> list[str]:
    sweep = YAML(typ="safe").load(path)
    parameters = ", ".join(f"`{key}`" for key in sweep["parameters"])
    return [f"`{path.stem}`", _read_description(path), sweep.get("method", "grid"), parameters]


def _read_description(path: Path) -> str:
    """Return the comment at the start of the YAML file at `path`."""
    lines = path.read_text(encoding="utf-8").splitlines()
    comment_lines = itertools.takewhile(lambda line: line.startswith("#"), lines)
    return " ".join(line.lstrip("# ") for line in comment_lines)
