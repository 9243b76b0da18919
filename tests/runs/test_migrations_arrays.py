"""The arrays of every stored run fit the current training state, and its agent computes the same outputs."""

import jax.numpy as jnp
import numpy as np
import pytest
from stored_runs import (
    assert_outputs_match_reference,
    list_run_names,
    list_runs_with_reference,
    load_stored_run,
    mark_gem_runs_long,
    read_format_version,
)

from gemjax.modules.layers import Features
from gemjax.runs.checkpoints import flatten_to_arrays, restore_from_arrays
from gemjax.runs.migrations import RUN_FORMAT_VERSION, upgrade_arrays

# A curriculum's progress is now computed from its rollout count. The others belonged to replay consolidation.
OBSOLETE_ARRAY_NAMES = {"curriculum.progress", "buffer.peak", "buffer.latest", "totals.loss/commitment"}


def test_every_earlier_format_has_a_stored_run():
    stored_versions = {read_format_version(name) for name in list_run_names()}
    assert stored_versions >= set(range(1, RUN_FORMAT_VERSION))


@pytest.mark.parametrize("name", mark_gem_runs_long(list_run_names()))
def test_migrated_arrays_match_state_template(name):
    run = load_stored_run(name)
    arrays = run.checkpoint().arrays
    state = restore_from_arrays(run.initialiser.state_template, arrays)  # checks each leaf's name, shape and dtype
    unused_names = arrays.keys() - flatten_to_arrays(state).keys()
    assert unused_names <= OBSOLETE_ARRAY_NAMES


@pytest.mark.parametrize("name", mark_gem_runs_long(list_runs_with_reference(".npz")))
def test_agent_outputs_match_reference(name):
    assert_outputs_match_reference(load_stored_run(name), name)


def test_felt_values_of_format_1_move_one_step_earlier():
    # No stored run of format 1 has both motivation and replay, so these are the arrays of a minimal checkpoint.
    stored_arrays = {
        "brain.params.bias": np.zeros((1, 1)),
        "brain.normaliser.largest_return": np.ones(1),
        "optimiser.1.0.mu": np.zeros((1, 1)),
        "optimiser.1.0.nu": np.zeros((1, 1)),
        "store.segments.extras.felt": np.reshape([1.0, 2.0, 3.0], (1, 1, 3, 1)),  # [M, segments, T, B]
    }
    arrays = upgrade_arrays(stored_arrays, version=1, kind="gem", shapes={})
    assert arrays["buffer.segments.felt"].ravel().tolist() == [2.0, 3.0, 0.0]


@pytest.mark.long
def test_reference_comparison_detects_swapped_feature_blocks(monkeypatch):
    def concatenate_with_swap(features):
        first_name, second_name, *other_names = sorted(features.blocks)
        return jnp.concatenate([features.blocks[name] for name in (second_name, first_name, *other_names)], -1)

    monkeypatch.setattr(Features, "concatenated", property(concatenate_with_swap))
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_outputs_match_reference(load_stored_run("9d23e11/gem-box"), "9d23e11/gem-box")
