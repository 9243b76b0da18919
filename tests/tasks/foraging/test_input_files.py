"""A run stores copies of its floor plan and its embeddings, and resumes only if the originals are unchanged."""

import shutil

import floor_plans
import pytest
from helpers import STEPS_PER_UPDATE, load_quick_config, train_quietly

import gemjax
from gemjax import InputError

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("project")


def write_input_files(directory):
    floor_plans.save_plan(directory, floor_plans.create_three_rooms())
    (directory / "table.csv").write_text(floor_plans.EMBEDDING_TABLE, encoding="utf-8")


@pytest.fixture(scope="module")
def config(project_directory):
    config_path = project_directory / "config.yaml"
    config_path.write_text("extends: foraging\ntask: {arena: plan.geojson, embeddings: table.csv}")
    write_input_files(project_directory)
    task_settings = gemjax.load_config(config_path).task.model_dump()
    return load_quick_config({"task": task_settings}, "task.steps=20", "agent.kind=mlp")


@pytest.fixture(scope="module")
def original_run(config, tmp_path_factory):
    return train_quietly(config, tmp_path_factory.mktemp("original"))


@pytest.fixture
def run_path(original_run, project_directory, tmp_path):
    """The path of a copy of the run. A test may modify the copy and the input files."""
    yield shutil.copytree(original_run.path, tmp_path / "run")
    write_input_files(project_directory)


def delete_input_files(directory):
    (directory / "plan.geojson").unlink()
    (directory / "table.csv").unlink()


def resume_run(config, run_path):
    return train_quietly(gemjax.load_config(config, f"train.steps={8 * STEPS_PER_UPDATE}"), run_path)


def test_run_resumes_with_unchanged_files(config, run_path):
    assert resume_run(config, run_path).info["step"] == 8 * STEPS_PER_UPDATE


def test_resume_with_changed_file_is_rejected(config, run_path, project_directory):
    (project_directory / "table.csv").write_text(floor_plans.EMBEDDING_TABLE.replace("0.5", "0.6"), encoding="utf-8")
    with pytest.raises(InputError, match=r"task\.embeddings: .* is not what .* was trained with"):
        resume_run(config, run_path)


def test_moved_run_uses_its_copies_of_deleted_files(run_path, project_directory):
    delete_input_files(project_directory)
    tracks = gemjax.spatial.track(run_path, episodes=3)
    assert list(tracks.arena.places) == ["Küche", "hall", "007"]
    assert tracks.position.shape == (3, 20, 2)


@pytest.mark.usefixtures("run_path")
def test_missing_file_is_rejected_before_run_directory_is_created(config, project_directory, tmp_path):
    delete_input_files(project_directory)
    with pytest.raises(InputError, match=r"plan\.geojson: no such file"):
        train_quietly(config, tmp_path / "new_run")
    assert not (tmp_path / "new_run").exists()
