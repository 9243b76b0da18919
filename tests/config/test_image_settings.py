"""The settings that are derived from a task's images, in new runs and in stored ones."""

import pytest
from helpers import STORED_DIRECTORY, SUPPORT_DIRECTORY
from stored_runs import load_stored_run

import gemjax
from gemjax.runs.directory import RunDirectory
from gemjax.runs.preflight import load_warm_start_state
from gemjax.settings.tasks import TASK_SETTINGS
from gemjax.storage.atomic_writes import write_header
from gemjax.sweeps.directory import FIRST_RUN_FORMAT_KEY, SWEEP_FORMAT_VERSION, SweepDirectory, SweepJob
from gemjax.sweeps.plan import load_plan
from gemjax.tasks.adapters.factory import create_task
from gemjax.training.initialisation import Initialiser

PLUGINS = [SUPPORT_DIRECTORY / "image_tasks.py"]
FLAT_RUN_NAME = "format-10/flat-pixels"
FLAT_RUN_OVERRIDES = [
    "task={id: Pong-misc, width: 16, height: 16}",
    "agent={kind: gru, width: 2}",
    "train={steps: 96, num_envs: 4, rollout: 8, minibatches: 2, stagger: false}",
]


def get_image_settings(config):
    vision = config.agent.vision
    return config.agent.image_input, vision.enabled, vision.channels, vision.features


@pytest.mark.parametrize("kind", ["gem", "gru", "attention", "mlp"])
def test_frame_enables_large_encoder(kind):
    config = gemjax.load_config("gymnax", "task.id=QuadrantRecall-toy", f"agent.kind={kind}", plugins=PLUGINS)
    assert get_image_settings(config) == (True, True, 16, 64)


@pytest.mark.parametrize(("resolution", "is_image"), [(15, False), (16, True)])
def test_large_fovea_enables_small_encoder(resolution, is_image):
    config = gemjax.load_config("general", f"task={{pixels: true, colours: 4, shapes: 4, resolution: {resolution}}}")
    assert get_image_settings(config) == (is_image, is_image, 8, 16)


@pytest.mark.parametrize(
    "overrides",
    [
        ["task.id=Catch-bsuite"],
        ["task.id=Breakout-MinAtar"],
        ["task.id=DeepSea-bsuite", "task.size=20"],
        ["task.id=MNISTBandit-bsuite"],
        ["task.id=Pong-misc", "agent.image_input=false"],
    ],
    ids=" ".join,
)
def test_task_without_image_input_has_no_encoder(overrides):
    assert get_image_settings(gemjax.load_config("gymnax", overrides)) == (False, False, 8, 16)


def test_command_that_started_flat_run_resumes_it_with_flat_pixels():
    config = gemjax.load_config("gymnax", FLAT_RUN_OVERRIDES)
    derived_values = RunDirectory(STORED_DIRECTORY / FLAT_RUN_NAME).read_derived_settings(config)
    assert get_image_settings(config) == (True, True, 16, 64)
    assert get_image_settings(config.with_derived_values(derived_values)) == (False, False, 8, 16)


def test_warm_start_from_flat_run_is_refused_with_image_input():
    overrides = {"train.init_from": str(load_stored_run(FLAT_RUN_NAME).path), "agent.vision.enabled": False}
    config = gemjax.load_config("gymnax", FLAT_RUN_OVERRIDES, overrides)
    with pytest.raises(gemjax.InputError, match=r"agent\.image_input=false"):
        load_warm_start_state(Initialiser(config), config)


@pytest.mark.parametrize("is_earlier_sweep", [False, True])
def test_unstarted_point_has_the_inputs_of_its_sweep(is_earlier_sweep, tmp_path):
    source = {"base": "gymnax", "parameters": {"train.lr": {"values": [0.1]}}}
    plan = load_plan(source, "task.id=QuadrantRecall-toy", plugins=PLUGINS)
    directory = SweepDirectory(tmp_path)
    directory.join_sweep(plan, {"inputs": {}})
    if is_earlier_sweep:
        info = directory.read_info()
        del info[FIRST_RUN_FORMAT_KEY]
        write_header(tmp_path, "sweep", SWEEP_FORMAT_VERSION, info)
    directory.join_sweep(plan, {"inputs": {}})
    config = directory.restore_derived_values(SweepJob(0, 0), plan.build_point_config({"train.lr": 0.1}))
    assert get_image_settings(config) == ((False, False, 8, 16) if is_earlier_sweep else (True, True, 16, 64))


@pytest.mark.parametrize("task_id", TASK_SETTINGS)
def test_built_in_task_declares_its_images(task_id):
    config = gemjax.load_config("gymnax", f"task.id={task_id}")
    assert config.agent.image_input == bool(create_task(config.task).spec.images)
