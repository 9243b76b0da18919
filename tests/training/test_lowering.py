"""Lowering for CUDA and TPU: every preset's task, and training programs that have every part that a preset uses."""

import functools
import re

import jax
import jax.numpy as jnp
import pytest
from backends import patch_backend

import gemjax
from gemjax.config.files import list_presets
from gemjax.runtime import xla_hints
from gemjax.settings.base import Settings
from gemjax.tasks.adapters.factory import create_task
from gemjax.training.trainer import Trainer

pytestmark = [pytest.mark.cpu, pytest.mark.fresh_programs]

HOST_CALL_PATTERN = re.compile(r"callback|stablehlo\.(send|recv)")
# The presets whose whole training program is lowered, with overrides that add the variants of other presets.
TRAINING_OVERRIDES = {
    "wbai_pixels": ["train.products=bfloat16"],
    "gymnax": ["agent.replay.enabled=true", "agent.curiosity.enabled=true"],
    "hunger": [],
    "choice_maze": [],
    "sequences": [],
    "change_detection": [],
    "popgym": [],
    "dms_long": ["agent.kind=gru", "train.lr_halving=null"],
}


@functools.cache
def load_preset(preset, *overrides):
    return gemjax.load_config(preset, "devices=2", *overrides, plugins=["popgym"])


def create_ffi_callback(function, result_shapes, *args):
    """Replace `io_callback`, which lowers only for a platform that has a device."""
    shapes, structure = jax.tree.flatten(result_shapes)
    call = jax.ffi.ffi_call("callback", shapes or [jax.ShapeDtypeStruct((), bool)], vmap_method="sequential")
    results = call(*jax.tree.leaves(args))
    return structure.unflatten(results[: len(shapes)])


@pytest.fixture
def accelerator_backend(monkeypatch):
    monkeypatch.setattr(xla_hints, "io_callback", create_ffi_callback)
    with patch_backend("gpu"):
        yield


def assert_lowers_for_accelerators(traced_program, is_hosted):
    """Assert that the program lowers for both platforms, and that it calls the host only for a hosted task."""
    for platform in ("cuda", "tpu"):
        text = traced_program.lower(lowering_platforms=(platform,)).as_text()
        assert bool(HOST_CALL_PATTERN.search(text)) == is_hosted, platform


@pytest.mark.long
@pytest.mark.parametrize("preset", TRAINING_OVERRIDES)
def test_training_programs_lower_for_cuda_and_tpu(preset, accelerator_backend):
    trainer = Trainer(load_preset(preset, *TRAINING_OVERRIDES[preset]))
    assert_lowers_for_accelerators(trainer.initialiser.traced_program, trainer.task.IS_HOSTED)
    assert_lowers_for_accelerators(trainer.trace_program(), trainer.task.IS_HOSTED)


def get_task_signature(config):
    traced_keys = config.task.get_traced_values().keys()
    return repr({key: value for key, value, _ in config.task.iterate_leaves() if key not in traced_keys})


def assert_task_lowers(task_settings):
    task = create_task(task_settings)

    def reset_and_step(traced_settings, action):
        traced_task = task.replace_params(traced_settings)
        keys = jax.random.split(jax.random.key(0), len(action))
        state, _ = traced_task.reset_batch(keys)
        state, outcome = traced_task.step_batch(keys, state, action, None)
        return state, outcome, traced_task.compute_trial_flags(outcome)

    traced_settings = jax.tree.map(jnp.asarray, task_settings.get_traced_values())
    action = jax.ShapeDtypeStruct((4, task.spec.action_size), jnp.float32)
    traced_program = xla_hints.compile_with_hints(reset_and_step).trace(traced_settings, action)
    assert_lowers_for_accelerators(traced_program, task.IS_HOSTED)


@pytest.fixture(scope="module")
def lowered_task_signatures():
    """The static task settings that have been lowered. Many presets share theirs."""
    return set()


@pytest.mark.long
@pytest.mark.parametrize("preset", list_presets())
def test_task_of_preset_lowers_for_cuda_and_tpu(preset, lowered_task_signatures, accelerator_backend):
    config = load_preset(preset)
    signature = get_task_signature(config)
    if signature not in lowered_task_signatures:
        assert_task_lowers(config.task)
        lowered_task_signatures.add(signature)


def list_variants(settings, prefix):
    """Return the settings that select code in the enabled parts: each switch, each choice, and null or not null."""
    if not getattr(settings, "enabled", True):
        return {f"{prefix}.enabled=False"}
    variants = set()
    for name, value in settings:
        key = f"{prefix}.{name}"
        if isinstance(value, Settings):
            variants |= list_variants(value, key)
        elif value is None or isinstance(value, bool | str):
            variants.add(f"{key}={value}")
        else:
            variants.add(f"{key} is set")
    return variants


def list_program_variants(config):
    variants = list_variants(config.agent, "agent") | list_variants(config.train, "train")
    if config.curriculum.start:
        variants |= list_variants(config.curriculum, "curriculum")
    return variants


@pytest.mark.long
@pytest.mark.parametrize("preset", list_presets())
def test_lowered_training_programs_have_every_variant_of_preset(preset):
    """If this fails, add the variant to `TRAINING_OVERRIDES`."""
    lowered_variants = set()
    for lowered_preset, overrides in TRAINING_OVERRIDES.items():
        lowered_variants |= list_program_variants(load_preset(lowered_preset, *overrides))
    assert list_program_variants(load_preset(preset)) - lowered_variants == set()
