"""The dopamine signal in each Pavlovian protocol."""

import numpy as np
import pytest
from helpers import train_quietly

import gemjax
from gemjax import motivation
from gemjax.tasks.conditioning import CUE_TICK, OUTCOME_TICK

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The results of each protocol, by name. `dopamine` is `[animals, trials, ticks]`; the last trial is the probe."""
    config = gemjax.load_config("conditioning", "train.steps=448", "devices=1")
    run = train_quietly(config, tmp_path_factory.mktemp("conditioning"))
    return motivation.condition(run, animals=16)


@pytest.mark.parametrize(
    ("protocol", "cue_response", "outcome_response"),
    [("acquisition", 1, 0), ("extinction", 0, 0), ("partial", 0.5, 0), ("aversive", -1, -1)],
    ids=["acquisition", "extinction", "partial", "aversive"],
)
def test_dopamine_converges_at_cue_and_outcome(results, protocol, cue_response, outcome_response):
    late_dopamine = results[protocol]["dopamine"][:, -11:-1].mean((0, 1))
    np.testing.assert_allclose(late_dopamine[[CUE_TICK, OUTCOME_TICK]], [cue_response, outcome_response], atol=0.1)


def test_blocked_cue_gives_no_dopamine(results):
    assert results["blocking"]["dopamine"][:, -1, CUE_TICK].mean() < 0.1


def test_unblocked_cue_of_compound_gives_dopamine(results):
    assert results["compound"]["dopamine"][:, -1, CUE_TICK].mean() > 0.4


def test_dopamine_is_zero_except_at_cue_onset_and_outcome(results):
    for protocol, result in results.items():
        assert not np.delete(result["dopamine"], [CUE_TICK, OUTCOME_TICK], axis=-1).any(), protocol


def test_figure_has_one_panel_for_each_protocol(results):
    assert len(motivation.plot_conditioning(results).axes) == 6
