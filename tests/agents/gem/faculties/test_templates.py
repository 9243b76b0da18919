"""The faculty of prediction templates is absent from the program when it is disabled."""

import jax
from helpers import SMALL_OVERRIDES

import gemjax
from gemjax.training.agent_runner import AgentRunner
from gemjax.training.initialisation import Initialiser

DISABLE_TEMPLATES = "agent.templates.enabled=false"
DISTINCTIVE_POOL_SIZE = "agent.templates.pool=777"


def lower_acting_step(*overrides):
    """Return the text of the program for one step of acting."""
    config = gemjax.load_config("sequences", SMALL_OVERRIDES, overrides)
    initialiser = Initialiser(config)
    member = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), initialiser.state_template)

    def run_agent(member):
        keys = jax.random.split(jax.random.key(0), config.train.num_envs)
        runner = AgentRunner.from_config(config, initialiser.task, {}, member.agent_state)
        return runner.decide_in_environments(member.envs, keys)

    return jax.jit(run_agent).lower(member).as_text()


def test_pool_size_does_not_affect_program_when_disabled():
    assert lower_acting_step(DISABLE_TEMPLATES) == lower_acting_step(DISABLE_TEMPLATES, DISTINCTIVE_POOL_SIZE)


def test_pool_size_appears_in_program_when_enabled():
    assert "777" in lower_acting_step(DISTINCTIVE_POOL_SIZE)
