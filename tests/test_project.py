"""`make setup` creates the virtual environment with the Python version in `.python-version`."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import REPOSITORY_DIRECTORY, TIMEOUT_SECONDS

PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"


@pytest.fixture
def project_directory(tmp_path):
    """A project whose `.venv` is marked as installed, but has no interpreter yet."""
    shutil.copy(REPOSITORY_DIRECTORY / "Makefile", tmp_path)
    shutil.copy(REPOSITORY_DIRECTORY / "pyproject.toml", tmp_path)
    (tmp_path / ".python-version").write_text(f"{PYTHON_VERSION}\n")
    (tmp_path / ".venv" / "bin").mkdir(parents=True)
    (tmp_path / ".venv" / "installed").touch()
    return tmp_path


@pytest.fixture
def outdated_interpreter(project_directory):
    """The path of a stub interpreter in `.venv` that reports version 3.11."""
    path = project_directory / ".venv" / "bin" / "python"
    path.write_text("#!/bin/sh\necho 3.11\n")
    path.chmod(0o755)
    return path


def run_make(directory, *arguments):
    """Run `make` without the variables that an enclosing `make` may have set."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "PYTHON"))}
    return subprocess.run(
        ["make", *arguments], cwd=directory, env=variables, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )


@pytest.mark.usefixtures("outdated_interpreter")
def test_setup_recreates_venv_of_other_python_version(project_directory):
    process = run_make(project_directory, "--dry-run", "setup")
    assert f"python{PYTHON_VERSION} -m venv --clear" in process.stdout


def test_setup_keeps_venv_of_required_python_version(project_directory):
    (project_directory / ".venv" / "bin" / "python").symlink_to(sys.executable)
    process = run_make(project_directory, "--dry-run", "setup")
    assert process.returncode == 0
    assert "venv" not in process.stdout


@pytest.mark.usefixtures("outdated_interpreter")
def test_setup_without_required_python_fails_with_install_command(project_directory):
    process = run_make(project_directory, "setup", "PYTHON=python0.1")
    assert process.returncode != 0
    assert f"uv python install {PYTHON_VERSION}" in process.stderr


def test_setup_without_required_python_keeps_existing_venv(project_directory, outdated_interpreter):
    run_make(project_directory, "setup", "PYTHON=python0.1")
    assert outdated_interpreter.exists()
