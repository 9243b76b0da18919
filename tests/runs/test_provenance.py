"""A run or a sweep detects a change to the code, files, config or library versions that it depends on."""

import importlib
import json
import shutil
import sys

import pytest
from helpers import CHECKPOINT_OVERRIDE, QUICK_OVERRIDES, STEPS_PER_UPDATE, load_quick_config, train_quietly

import gemjax

pytestmark = pytest.mark.shared_programs

EXTENSION_OVERRIDE = f"train.steps={7 * STEPS_PER_UPDATE}"
PLUGIN_OVERRIDES = ["task.id=edited-toy", "agent.kind=mlp"]
PLUGIN_SOURCE = """
import gymnax
from edited_constants import REWARD
from gemjax_plugin_toy_tasks import Steady

class ConstantReward(Steady):
    def step_env(self, key, state, action, params):
        observation, state, _, terminated, info = super().step_env(key, state, action, params)
        return observation, state, REWARD, terminated, info

gymnax.register("edited-toy", ConstantReward)
"""


def unload_plugin():
    import gymnax  # only after gemjax has configured jax

    sys.modules.pop("edited_task", None)
    sys.modules.pop("edited_constants", None)
    gymnax.registration._registry.pop("edited-toy", None)


@pytest.fixture(scope="module")
def load_plugin(tmp_path_factory):
    """A function that writes a plugin and a module that it imports, and loads both as a new process would."""
    directory = tmp_path_factory.mktemp("plugin")
    load_quick_config()  # loads the toy tasks

    def write_and_import(source=PLUGIN_SOURCE, reward=1.0):
        (directory / "edited_constants.py").write_text(f"REWARD = {reward}")
        (directory / "edited_task.py").write_text(source)
        unload_plugin()
        importlib.import_module("edited_task")

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(directory)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        yield write_and_import
    unload_plugin()


@pytest.fixture(scope="module")
def plugin_sweep_path(load_plugin, tmp_path_factory):
    """The directory of a finished sweep of one point, on the plugin's task."""
    load_plugin()
    parameters = {"train.lr": {"min": 1e-3, "max": 1e-2}}
    plan = {"base": "dms", "seeds": 1, "method": "random", "trials": 1, "parameters": parameters}
    directory = tmp_path_factory.mktemp("sweep")
    gemjax.sweep(plan, QUICK_OVERRIDES, PLUGIN_OVERRIDES, "eval.episodes=2", out=directory, progress=False)
    return directory


@pytest.fixture
def plugin_run_path(plugin_sweep_path, tmp_path):
    """The directory of a finished run on the plugin's task, which a test may modify."""
    return shutil.copytree(plugin_sweep_path / "points" / "0", tmp_path / "run")


def extend_run(directory):
    return train_quietly(gemjax.load_config(directory / "config.yaml", EXTENSION_OVERRIDE), directory)


@pytest.mark.long
def test_comment_in_plugin_does_not_block_resume(load_plugin, plugin_run_path, logged_warnings):
    load_plugin(f"# only a comment\n{PLUGIN_SOURCE}")
    assert extend_run(plugin_run_path).info["step"] == 7 * STEPS_PER_UPDATE
    assert logged_warnings == []


@pytest.mark.long
@pytest.mark.parametrize(
    "change",
    [{"source": PLUGIN_SOURCE.replace("state, REWARD", "state, -REWARD")}, {"reward": 2.0}],
    ids=["plugin", "imported_module"],
)
def test_edited_plugin_blocks_resume(change, load_plugin, plugin_run_path):
    load_plugin(**change)
    with pytest.raises(gemjax.InputError, match="before a change to the code of edited-toy"):
        extend_run(plugin_run_path)
    assert gemjax.load_run(plugin_run_path).info["step"] == 6 * STEPS_PER_UPDATE


@pytest.mark.long
def test_edited_plugin_is_reported_on_load(load_plugin, plugin_run_path, logged_warnings):
    load_plugin(reward=2.0)
    gemjax.load_run(plugin_run_path)
    assert "the code of edited-toy" in logged_warnings[-1]


@pytest.mark.long
def test_edited_plugin_blocks_sweep(load_plugin, plugin_sweep_path):
    load_plugin(reward=2.0)
    with pytest.raises(gemjax.InputError, match="before a change to the code of edited-toy"):
        gemjax.sweep(plugin_sweep_path, "trials=2", progress=False)


def test_plugin_edited_after_import_is_refused(tmp_path):
    plugin_path = tmp_path / "constants.py"
    plugin_path.write_text("GAIN = 1")
    gemjax.load_config("dms", plugins=[plugin_path])
    plugin_path.write_text("GAIN = 2")
    with pytest.raises(gemjax.InputError, match="edited since"):
        gemjax.load_config("dms", plugins=[plugin_path])


BASE_CONFIG = "extends: foraging\ntask: {arena: plan.geojson, steps: 8}\ntrain.stagger: false\n"


def write_arena(path, room_count):
    """Write a floor plan with a row of square rooms."""
    features = []
    for index in range(room_count):
        left = 4 * index
        corners = [[left, 0], [left + 4, 0], [left + 4, 4], [left, 4], [left, 0]]
        geometry = {"type": "Polygon", "coordinates": [corners]}
        features.append({"type": "Feature", "properties": {"place": f"room{index}"}, "geometry": geometry})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def write_sweep_inputs(directory):
    write_arena(directory / "plan.geojson", room_count=3)
    (directory / "base.yaml").write_text(BASE_CONFIG)


@pytest.fixture(scope="module")
def trained_arena_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("arena")
    write_sweep_inputs(directory)
    plan = {"base": directory / "base.yaml", "seeds": 1, "parameters": {"train.lr": {"value": 1e-3}}}
    gemjax.sweep(plan, QUICK_OVERRIDES, "agent.kind=mlp", "eval.episodes=2", out=directory / "sweep", progress=False)
    return directory


@pytest.fixture
def arena_directory(trained_arena_directory):
    """A directory with a finished `sweep`, and its unedited inputs `base.yaml` and `plan.geojson`."""
    write_sweep_inputs(trained_arena_directory)
    return trained_arena_directory


@pytest.mark.long
def test_edited_base_config_is_reported_by_sweep(arena_directory, logged_warnings):
    (arena_directory / "base.yaml").write_text(BASE_CONFIG + "train.gamma: 0.5\n")
    gemjax.sweep(arena_directory / "sweep", progress=False)
    assert "base.yaml has been edited" in logged_warnings[-1]


@pytest.mark.long
def test_edited_arena_blocks_sweep(arena_directory):
    write_arena(arena_directory / "plan.geojson", room_count=4)
    with pytest.raises(gemjax.InputError, match=r"before a change to .*plan.geojson"):
        gemjax.sweep(arena_directory / "sweep", progress=False)


@pytest.mark.long
def test_edited_copy_of_arena_blocks_resume(arena_directory, tmp_path):
    run_path = shutil.copytree(arena_directory / "sweep" / "points" / "0", tmp_path / "run")
    write_arena(run_path / "inputs" / "arena.geojson", room_count=4)
    with pytest.raises(gemjax.InputError, match=r"before a change to inputs/arena.geojson"):
        extend_run(run_path)


def resume_with_edited_config(directory, old_text, new_text):
    config_path = directory / "config.yaml"
    config_path.write_text(config_path.read_text().replace(old_text, new_text))
    return train_quietly(gemjax.load_config(config_path), directory)


def test_steps_can_be_increased_in_stored_config(run_copy):
    run = resume_with_edited_config(run_copy, f"steps: {6 * STEPS_PER_UPDATE}", f"steps: {7 * STEPS_PER_UPDATE}")
    assert run.info["step"] == 7 * STEPS_PER_UPDATE


def test_edited_learning_rate_in_stored_config_blocks_resume(run_copy):
    with pytest.raises(gemjax.InputError, match=r"before a change to config.yaml"):
        resume_with_edited_config(run_copy, "lr: 0.007", "lr: 0.5")


def test_changed_library_version_is_reported_on_resume(run_copy, logged_warnings):
    header_path = run_copy / "run.json"
    header = json.loads(header_path.read_text())
    header["versions"]["jax"] = "0.1"
    header_path.write_text(json.dumps(header))
    train_quietly(load_quick_config(CHECKPOINT_OVERRIDE, EXTENSION_OVERRIDE), run_copy)
    assert "jax 0.1 (now" in logged_warnings[-1]
