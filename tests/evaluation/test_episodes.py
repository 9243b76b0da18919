"""The evaluator's scoring of a scripted agent."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import load_quick_config

from gemjax.agents import AGENTS, Agent, Appraisal, Decision
from gemjax.evaluation.episodes import Evaluator
from gemjax.modules.distributions import Categorical
from gemjax.tasks.adapters.factory import create_task
from gemjax.tasks.dms import DMS, IdealPlayer
from gemjax.training.normaliser import Normaliser, ReturnScale
from gemjax.training.state import AgentState, RandomStream

FOVEA_SIZE = 16
PERIPHERY_SHAPE = (5, 5)
ACTION_COUNT = 7


class IdealAgent(Agent):
    """Takes the actions of the ideal player of DMS."""

    def initial_memory(self, batch):
        return jax.vmap(lambda: IdealPlayer.from_env(DMS()), axis_size=batch)()

    def act(self, memory, percept, keys):
        observations = {
            "fovea": percept.observation[:, :FOVEA_SIZE],
            "periphery": percept.observation[:, FOVEA_SIZE:].reshape(-1, *PERIPHERY_SHAPE),
        }
        select_actions = jax.vmap(lambda player, observation: player.select_action(DMS(), observation))
        memory, actions = select_actions(memory, observations)
        policy = Categorical(jax.nn.one_hot(actions, ACTION_COUNT)).to_greedy()
        return memory, Decision(policy, Appraisal(jnp.zeros(len(keys))))


@pytest.mark.long
def test_ideal_player_is_correct_in_every_episode(monkeypatch):
    config = load_quick_config()
    monkeypatch.setitem(AGENTS, "gru", IdealAgent)
    normaliser = Normaliser(None, ReturnScale.create_initial())
    agent_state = AgentState(seed=np.int32(0), update_count=np.int32(0), params={}, normaliser=normaliser)
    agent_states = jax.tree.map(lambda leaf: np.asarray(leaf)[None], agent_state)
    evaluator = Evaluator(config, create_task(config.task), episode_count=777, stream=RandomStream.EVALUATION)

    results = evaluator({}, agent_states)

    np.testing.assert_array_equal(results.tallies["correct"], np.ones((1, 777), np.float32), strict=True)
