"""The checks and inputs that precede training: host memory, and the params of `train.init_from`."""

import jax
import numpy as np
import pytest
from helpers import load_quick_config, train_quietly

import gemjax
from gemjax.runs import preflight
from gemjax.training.trainer import Trainer

pytestmark = pytest.mark.shared_programs


def test_checkpoint_must_fit_host_memory_despite_large_accelerator(monkeypatch):
    monkeypatch.setattr(preflight, "get_device_memory_bytes", lambda device_count: 1e12)
    monkeypatch.setattr(preflight, "get_usable_memory_bytes", lambda: 1000)
    config = load_quick_config()
    with pytest.raises(gemjax.InputError, match="host's memory"):
        preflight.check_run(Trainer(config), config)


def test_host_memory_that_holds_state_but_no_copy_of_an_array_is_refused(monkeypatch):
    config = load_quick_config()
    trainer = Trainer(config)
    state_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(trainer.initialiser.state_template))
    monkeypatch.setattr(preflight, "get_device_memory_bytes", lambda device_count: 1e12)
    monkeypatch.setattr(preflight, "get_usable_memory_bytes", lambda: state_bytes)
    with pytest.raises(gemjax.InputError, match="host's memory"):
        preflight.check_run(trainer, config)


@pytest.fixture(scope="module")
def warm_started_state(reference_run, tmp_path_factory):
    """The agent state after one update, from the reference run's params, with a negligible learning rate."""
    config = load_quick_config(f"train.init_from={reference_run.path}", "seed=5", "train.lr=1e-20", "train.steps=1")
    return train_quietly(config, tmp_path_factory.mktemp("warm_start")).brain()


def test_warm_start_copies_params(warm_started_state, reference_run):
    expected_kernel = reference_run.brain().params["memory"]["hr"]["kernel"]
    np.testing.assert_array_equal(warm_started_state.params["memory"]["hr"]["kernel"], expected_kernel)


def test_warm_start_has_own_seed_and_update_count(warm_started_state):
    assert warm_started_state.seed == 5
    assert warm_started_state.update_count == 1


def test_warm_start_with_different_shapes_is_refused(reference_run, tmp_path):
    config = load_quick_config(f"train.init_from={reference_run.path}", "agent.width=4")
    with pytest.raises(gemjax.InputError, match=r"train.init_from.*does not fit"):
        train_quietly(config, tmp_path)
