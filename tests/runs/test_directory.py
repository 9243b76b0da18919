"""The contents of a run directory, and the directories and stored configs that are refused."""

import shutil

import pytest
from directory_contents import read_files
from helpers import STEPS_PER_UPDATE, STORED_DIRECTORY, load_quick_config, train_quietly

import gemjax
from gemjax.runs.migrations import RUN_FORMAT_VERSION


def test_directory_has_config_header_log_and_checkpoints(reference_run):
    names = {path.name for path in reference_run.path.iterdir()}
    assert names >= {"config.yaml", "run.json", "metrics.jsonl", "checkpoints"}


def test_header_records_format_status_and_step(reference_run):
    assert reference_run.info["format"] == RUN_FORMAT_VERSION
    assert reference_run.info["status"] == "finished"
    assert reference_run.info["step"] == 6 * STEPS_PER_UPDATE


def test_stored_config_loads_unchanged(reference_run):
    assert gemjax.load_run(reference_run.path).config == reference_run.config


def test_no_file_contains_absolute_path(reference_run):
    files = read_files(reference_run.path)
    assert [name for name, data in files.items() if bytes(reference_run.path) in data] == []


def test_different_config_is_refused_with_its_keys_and_changes_no_file(run_copy):
    expected_files = read_files(run_copy)
    with pytest.raises(gemjax.InputError, match=r"seed \(0 there, 1 here\).*train.lr.*train.steps"):
        train_quietly(load_quick_config("seed=1", "train.lr=0.1", "train.steps=1"), run_copy)
    assert read_files(run_copy) == expected_files


@pytest.mark.parametrize("file_name", ["thesis.tex", "run.json", "config.yaml"])
def test_unrelated_directory_is_refused_and_unchanged(file_name, tmp_path):
    (tmp_path / file_name).write_text('{"format": 1}')
    with pytest.raises(gemjax.InputError, match="not a run directory"):
        train_quietly(load_quick_config(), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [file_name]


@pytest.mark.parametrize(
    "open_run", [gemjax.load_run, lambda path: train_quietly(load_quick_config(), path)], ids=["load", "train"]
)
def test_newer_format_is_refused(open_run, run_copy):
    (run_copy / "run.json").write_text('{"program": "gemjax", "format": 99}')
    with pytest.raises(gemjax.InputError, match="format 99"):
        open_run(run_copy)


@pytest.mark.parametrize(
    "edit_config",
    [
        lambda text: f"plugin: unrequested\n{text}",
        lambda text: text.replace("DMS-gemjax", "unrequested:Task"),
        lambda text: "seed: !!python/module:unrequested",
    ],
    ids=["plugin_key", "task_id", "yaml_tag"],
)
def test_loading_run_imports_no_module_that_its_config_names(edit_config, run_copy, tmp_path, monkeypatch):
    import_marker = tmp_path / "imported"
    (run_copy / "unrequested.py").write_text(f"open({str(import_marker)!r}, 'w')")
    monkeypatch.syspath_prepend(run_copy)
    config_path = run_copy / "config.yaml"
    config_path.write_text(edit_config(config_path.read_text()))
    with pytest.raises(gemjax.InputError):
        gemjax.load_run(run_copy)
    assert not import_marker.exists()


@pytest.fixture(params=["current_format", "format_1"])
def config_path(request, run_copy, tmp_path):
    """The `config.yaml` of a run that a test may modify."""
    if request.param == "current_format":
        return run_copy / "config.yaml"
    return shutil.copytree(STORED_DIRECTORY / "9d23e11" / "gru", tmp_path / "format-1") / "config.yaml"


def test_truncated_config_is_refused(config_path):
    lines = config_path.read_text().splitlines(keepends=True)
    for line_count in range(0, len(lines), 3):
        config_path.write_text("".join(lines[:line_count]))
        with pytest.raises(gemjax.InputError):
            gemjax.load_run(config_path.parent)


def test_missing_setting_is_named(config_path):
    lines = config_path.read_text().splitlines(keepends=True)
    config_path.write_text("".join(line for line in lines if "  lr:" not in line))
    with pytest.raises(gemjax.InputError, match=r"incomplete.*train.lr"):
        gemjax.load_run(config_path.parent)
