"""Runs on an environment whose action mask is in the `info` of `step`, but not in that of `reset`."""

import json

import jax
import numpy as np
import pytest
import toy_gymnasium  # noqa: F401 (registers the environments)
from helpers import STEPS_PER_UPDATE, load_quick_config, train_quietly

import gemjax

pytestmark = pytest.mark.long


def load_config(mask_from, update_count=1):
    task_overrides = ["task.id=gymnasium/Scripted-v0", f"task.mask_from={mask_from}"]
    return load_quick_config(*task_overrides, "agent.kind=mlp", f"train.steps={update_count * STEPS_PER_UPDATE}")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """After the first step, only action 0 is legal."""
    return train_quietly(load_config(mask_from=1), tmp_path_factory.mktemp("step_mask"))


def test_mask_constrains_every_step_except_first(run):
    actions = gemjax.record(run, episodes=50, steps=6).action.values
    assert set(actions[:, 0]) == {0, 1, 2}
    assert not actions[:, 1:].any()


def test_policy_needs_no_mask_after_reset(run):
    policy = run.policy()
    _, state = policy(policy.reset(jax.random.key(0)), 0, 0.0, None)
    action, _ = policy(state, 0, 0.0, np.int8([0, 0, 1]))
    assert action == 2


def test_format_8_run_that_ignored_step_mask_resumes(tmp_path):
    unmasked_run = train_quietly(load_config(mask_from=99), tmp_path)
    config_path = tmp_path / "config.yaml"
    config_path.write_text(config_path.read_text("utf-8").replace("mask_from: 99", "mask_from: 1"), "utf-8")
    info = {key: value for key, value in unmasked_run.info.items() if key != "inputs"}
    (tmp_path / "run.json").write_text(json.dumps(info | {"format": 8}), "utf-8")

    train_quietly(load_config(mask_from=1, update_count=2), tmp_path)
    resumed_run = gemjax.load_run(tmp_path)
    assert resumed_run.checkpoint().step == 2 * STEPS_PER_UPDATE
    assert resumed_run.initialiser.task.spec == unmasked_run.initialiser.task.spec
