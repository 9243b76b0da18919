"""A resumed run of format 2 or 3 logs the same metrics as it did with the code that stored it."""

import jax
import pytest
from stored_runs import assert_resumed_log_matches_reference, list_runs_with_expected_log, select_runs_to_resume

from gemjax.agents.gem.faculties.space import SpaceFaculty
from gemjax.memory import rnn

pytestmark = pytest.mark.long

# The gradients of these runs have changed since they were stored, so their tests restore the earlier ones.
GRU_RUN_NAME = "format-2/gru"
MAP_RUN_NAMES = ["format-2/map", "format-3/map"]
OTHER_RUN_NAMES = [name for name in list_runs_with_expected_log({2, 3}) if name not in {GRU_RUN_NAME, *MAP_RUN_NAMES}]


@pytest.mark.parametrize("name", select_runs_to_resume(OTHER_RUN_NAMES))
def test_resumed_log_matches_reference(name, tmp_path):
    assert_resumed_log_matches_reference(name, tmp_path)


def test_resumed_gru_log_matches_reference_with_recurrent_bias_frozen(tmp_path, monkeypatch):
    # The GRU of format 2 had no recurrent bias, so the migrated bias must stay at 0.
    create_gate_params = rnn._create_gate_params

    def create_gate_params_with_frozen_bias(layer_names, *args):
        kernel, bias = create_gate_params(layer_names, *args)
        if "hn" in layer_names:
            bias = jax.lax.stop_gradient(bias)
        return kernel, bias

    monkeypatch.setattr(rnn, "_create_gate_params", create_gate_params_with_frozen_bias)
    assert_resumed_log_matches_reference(GRU_RUN_NAME, tmp_path)


@pytest.mark.parametrize("name", select_runs_to_resume(MAP_RUN_NAMES))
def test_resumed_map_log_matches_reference_without_shielded_features(name, tmp_path, monkeypatch):
    # Before format 4, the world model's losses also trained the attention of the space faculty.
    monkeypatch.setattr(SpaceFaculty, "shielded", ())
    assert_resumed_log_matches_reference(name, tmp_path)
