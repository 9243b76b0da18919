"""Sweeps, reports and exported policies of a Gymnasium task."""

import chex
import pytest
from gymnasium_runs import load_gymnasium_config
from helpers import train_quietly

import gemjax

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("shared_gymnasium_programs")]


@pytest.fixture(scope="module")
def swept_run(tmp_path_factory):
    """The second of two runs that a sweep trained in one batch."""
    base = load_gymnasium_config("Taxi-v4", "task.max_episode_steps=12", "eval.episodes=10")
    plan = {"base": base, "seeds": 1, "batch": 2, "parameters": {"train.lr": {"values": [1e-3, 1e-2]}}}
    return gemjax.sweep(plan, out=tmp_path_factory.mktemp("sweep"), progress=False).run(1)


def test_batched_run_equals_separately_trained_run(swept_run, tmp_path):
    separate_run = train_quietly(swept_run.config, tmp_path)
    chex.assert_trees_all_close(swept_run.brain(), separate_run.brain(), atol=1e-6)


@pytest.mark.shared_programs
def test_report_shows_episode(swept_run, monkeypatch):
    monkeypatch.setattr("gemjax.reports.run_sections.RECORDING_STEP_BUDGET", 1200)
    assert "An episode" in gemjax.report(swept_run).read_text("utf-8")


def test_policy_is_exported(swept_run, tmp_path):
    assert swept_run.export(tmp_path / "policy.jax").exists()
