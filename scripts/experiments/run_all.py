"""Run every learning experiment, and print each figure beside its bound.

Repeat the command to resume. An experiment that has passed with the current code prints its stored output, and
unfinished training continues from its checkpoints. To start again, use an empty `--runs` directory.
"""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from gemjax.runs.provenance import compute_digest
from gemjax.storage.atomic_writes import write_file_atomically
from scripts.harness import add_only_option, create_parser
from scripts.result_records import REPOSITORY_ROOT

EXPERIMENT_ARGUMENTS: dict[str, list[str]] = {
    "dms": ["--twenty"],
    "world_model": [],
    "deliberation": [],
    "outlier": [],
    "matching": [],
    "general": [],
    "recall": [],
    "exploration": [],
    "ablations": [],
    "popgym_tasks": [],
    "transfer": ["--only", "tmaze", "umbrella"],  # the section minigrid needs a package that is not a dependency
    "human_data": [],
    "memory": [],
    "baselines": [],
    "policy": [],
    "gymnax_tasks": [],
    "pobax_returns": [],
    "foraging": ["--only", "box", "water_maze", "rooms", "cells"],  # the section speed needs an idle machine
    "integrator": [],
    "conditioning": [],
    "motivation": [],
    "templates": ["--only", "learning", "pruning", "competition", "agent"],  # as for foraging
    "learning_checks": [],
}
EXPERIMENTS_WITHOUT_RUNS = ("integrator", "learning_checks")


def build_command(name: str, runs_directory: Path) -> list[str]:
    """Return the command that runs an experiment.

    Args:
        name: A key of `EXPERIMENT_ARGUMENTS`.
        runs_directory: The value of `--runs`, for an experiment that has that option.
    """
    runs_option = [] if name in EXPERIMENTS_WITHOUT_RUNS else [f"--runs={runs_directory}"]
    return [sys.executable, "-m", f"scripts.experiments.{name}", *runs_option, *EXPERIMENT_ARGUMENTS[name]]


def run_unless_passed(command: Sequence[str], output_path: Path) -> bool:
    """Run a command and print its output, or print the stored output if the command has passed before.

    Args:
        command: The program and its arguments.
        output_path: Where the output is stored. It is written only if the command exits with status 0.

    Returns:
        Whether the command passed, now or before.
    """
    if output_path.exists():
        print(output_path.read_text(encoding="utf-8"), end="", flush=True)
        return True
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    if process.returncode:
        return False
    output_path.parent.mkdir(parents=True, exist_ok=True)
    write_file_atomically(output_path, "".join(lines))
    return True


def _compute_scripts_digest() -> str:
    """Return a digest of the scripts and of the example plugins that they load."""
    paths = sorted([*REPOSITORY_ROOT.glob("scripts/**/*.py"), *REPOSITORY_ROOT.glob("docs/examples/*.py")])
    return compute_digest(path.read_bytes() for path in paths)


def main() -> None:
    """Run the selected experiments, and exit with status 1 if any of them fails."""
    parser = create_parser(__doc__)
    add_only_option(parser, EXPERIMENT_ARGUMENTS)
    args = parser.parse_args()
    output_directory = args.runs / f"passed-{_compute_scripts_digest()}"
    failed_names = []
    for name in args.only or EXPERIMENT_ARGUMENTS:
        print(f"== {name}", flush=True)
        if not run_unless_passed(build_command(name, args.runs), output_directory / f"{name}.txt"):
            failed_names.append(name)
    if failed_names:
        sys.exit(f"MISSED in {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
