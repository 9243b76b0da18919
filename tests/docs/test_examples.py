"""The example code in the documentation runs."""

import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import (
    REPOSITORY_DIRECTORY,
    SMALL_OVERRIDES,
    STEPS_PER_UPDATE,
    STORED_DIRECTORY,
    TIMEOUT_SECONDS,
    train_quietly,
)

import gemjax

DOCS_DIRECTORY = REPOSITORY_DIRECTORY / "docs"
RECALL_UPDATE_COUNT = 20


def read_python_blocks(page):
    text = (DOCS_DIRECTORY / page).read_text(encoding="utf-8")
    return re.findall("```python\n(.*?)```", text, re.DOTALL)


def run_first_python_block(page):
    """Execute the page's first example, and return its global variables."""
    variables = {}
    exec(read_python_blocks(page)[0], variables)
    return variables


def test_timeline_example_gives_one_output_per_step_and_environment():
    variables = run_first_python_block("explanation/timeline.md")
    assert variables["outputs"].shape == (100, 2, 1)


def test_templates_example_finds_documented_rule():
    variables = run_first_python_block("explanation/prediction-templates.md")
    assert any(str(rule).startswith("after A then B, expect C; right 98%") for rule in variables["rules"])


@pytest.mark.long
def test_policy_export_examples_run_in_new_process(tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "demo").symlink_to(STORED_DIRECTORY / "sweep-format-1" / "points" / "0")
    program = "".join(read_python_blocks("guides/policy-export.md"))
    process = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
    )
    assert process.returncode == 0, process.stderr
    assert (tmp_path / "policy.jax").exists()


@pytest.fixture(scope="module")
def leaky_recall_run(tmp_path_factory):
    """A short run of the example agent on the example task, with a checkpoint halfway."""
    overrides = {
        "task.id": "Recall-example",
        "task.lag": 1,
        "agent.kind": "leaky",
        "agent.keep": 0.3,
        "devices": 1,
        "train.steps": RECALL_UPDATE_COUNT * STEPS_PER_UPDATE,
        "train.checkpoint_every": RECALL_UPDATE_COUNT // 2 * STEPS_PER_UPDATE,
    }
    plugins = [DOCS_DIRECTORY / "examples" / "recall.py", DOCS_DIRECTORY / "examples" / "leaky.py"]
    config = gemjax.load_config("gymnax", SMALL_OVERRIDES, overrides, plugins=plugins)
    return train_quietly(config, tmp_path_factory.mktemp("leaky_recall"))


@pytest.mark.long
def test_training_on_example_task_updates_every_param_of_example_agent(leaky_recall_run):
    earlier_arrays = leaky_recall_run.checkpoint(RECALL_UPDATE_COUNT // 2 * STEPS_PER_UPDATE).arrays
    final_arrays = leaky_recall_run.checkpoint().arrays
    param_names = [name for name in final_arrays if name.startswith("agent_state.params.")]
    assert param_names
    assert [name for name in param_names if np.array_equal(earlier_arrays[name], final_arrays[name])] == []


@pytest.mark.long
def test_evaluation_scores_trials_of_example_task(leaky_recall_run):
    accuracy = gemjax.evaluate(leaky_recall_run, episodes=20)["accuracy"]
    assert 0 < accuracy["mean"] < 1
