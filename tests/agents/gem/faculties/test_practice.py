"""Practice environments have a uniform actor, and do not count towards any score."""

import jax
import numpy as np
import pytest
from helpers import SMALL_OVERRIDES, STEPS_PER_UPDATE, train_quietly
from random_agents import create_random_agent

import gemjax
from gemjax.agents.gem.faculties.practice import PracticeFaculty
from gemjax.training.agent_runner import AgentRunner


def load_practice_config(*overrides):
    """Return the config of the smallest GEM that can practise."""
    disabled_faculties = [f"agent.{name}.enabled=false" for name in ("location", "content", "timeline")]
    return gemjax.load_config("revaluation", SMALL_OVERRIDES, disabled_faculties, overrides)


@pytest.fixture(scope="module")
def practice_run(tmp_path_factory):
    """A run of one update, in which 2 of the 8 environments are practice environments."""
    config = load_practice_config(
        "agent.practice.share=0.25", "train.stagger=false", f"train.steps={STEPS_PER_UPDATE}", "devices=1"
    )
    return train_quietly(config, tmp_path_factory.mktemp("practice"))


@pytest.mark.long
def test_share_sets_number_of_practice_environments(practice_run):
    assert practice_run.checkpoint().arrays["envs.memory.practice"].sum() == 2


@pytest.mark.long
def test_log_excludes_practice_episodes(practice_run):
    scored_env_count = 6
    episodes_per_env = 2  # episodes have 8 steps, and the rollout has 16
    assert practice_run.metrics[0]["episodes"] == scored_env_count * episodes_per_env


@pytest.mark.long
def test_trained_policy_does_not_practise(practice_run):
    state = practice_run.policy().reset(jax.random.key(0))
    assert not state.memory["practice"]


def test_practice_silences_faculty_bias(monkeypatch):
    def add_action_indices(faculty, output, features, logits):
        return logits + np.arange(logits.shape[-1])

    monkeypatch.setattr(PracticeFaculty, "bias", add_action_indices)
    config = load_practice_config("agent.practice.share=0.5")
    task, agent_state = create_random_agent(config)
    zero_params = jax.tree.map(np.zeros_like, agent_state.params)
    runner = AgentRunner.from_config(config, task, {}, agent_state.replace(params=zero_params))

    def compute_actor_logits(gem):
        percept = runner.reset_environments(jax.random.split(jax.random.key(0), 2)).percept
        _, hidden = gem.faculties.run_step(gem.training_memory(2), gem.encode_percept(percept))
        policy, _ = gem.control(hidden)
        return policy.logits

    ordinary_logits, practice_logits = np.asarray(jax.jit(lambda: runner.call_agent(compute_actor_logits))())
    assert ordinary_logits.any()
    assert not practice_logits.any()
