"""The accelerator's form of the training step, when members need different numbers of updates."""

import operator

import chex
import jax
import numpy as np
import pytest
from helpers import load_quick_config

from gemjax.training.initialisation import broadcast_traced_settings
from gemjax.training.trainer import Trainer


@pytest.mark.cpu
@pytest.mark.long
def test_accelerator_step_trains_each_member_for_its_own_count(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    config = load_quick_config("seeds=2", "agent.kind=mlp")
    trainer = Trainer(config)
    initial_state = jax.tree.map(np.array, trainer.initialiser.create_members())
    state = trainer.distribute_members(initial_state)
    state = jax.device_get(trainer.run_updates(state, broadcast_traced_settings(config), np.array([0, 2])))
    assert state.agent_state.update_count.tolist() == [0, 2]
    select_first_member = operator.itemgetter(0)
    chex.assert_trees_all_equal(
        jax.tree.map(select_first_member, state), jax.tree.map(select_first_member, initial_state)
    )
