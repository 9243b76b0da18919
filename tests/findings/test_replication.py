"""`gemjax findings` and `gemjax.replicate`, with a stored run in place of training."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from analysed_runs import CHANGE_DETECTION_PATH

import gemjax
from gemjax import cli
from gemjax.analysis.trials import TrialSimulator
from gemjax.findings import replication

CHANGE_SIZE_FINDING = 8
CHANGE_DEGREES = (60, 120, 180)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--only 12", "from 1 to 11"), ("task.id=DMS-gemjax", "its own"), ("agent.kind=gru", "for a control")],
    ids=["unknown_finding", "task_override", "agent_without_control"],
)
def test_invalid_request_is_rejected_before_training(arguments, message, tmp_path, capsys):
    assert cli.main(["findings", "--out", str(tmp_path), *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.fixture(scope="module")
def replication_outcome(tmp_path_factory):
    """The result for one finding, the call to `train`, and the settings and trials of each simulation."""
    output_directory = tmp_path_factory.mktemp("findings")
    simulations = []

    class RecordingSimulator(TrialSimulator):
        def __call__(self, episodes, values, member):
            trials = super().__call__(episodes, values, member)
            simulations.append(SimpleNamespace(settings=values, trials=trials))
            return trials

    with (
        mock.patch.object(replication, "train", return_value=gemjax.load_run(CHANGE_DETECTION_PATH)) as train,
        mock.patch.object(replication, "TrialSimulator", RecordingSimulator),
        mock.patch.object(replication, "EPISODES_PER_CONDITION", 256),
    ):
        [result] = gemjax.replicate(output_directory, "seeds=1", only=[CHANGE_SIZE_FINDING], progress=False)
    return SimpleNamespace(result=result, train=train, simulations=simulations, output_directory=output_directory)


@pytest.mark.long
def test_paradigm_is_trained_in_its_own_directory_with_the_overrides(replication_outcome):
    expected_config = gemjax.load_config("change_detection", "seeds=1")
    expected_directory = replication_outcome.output_directory / "change_detection"
    replication_outcome.train.assert_called_once_with(expected_config, expected_directory, progress=False)


@pytest.mark.long
def test_trials_have_the_conditions_that_the_measure_requests(replication_outcome):
    for simulation, degrees in zip(replication_outcome.simulations, CHANGE_DEGREES * 2, strict=True):
        assert set(simulation.trials.set_size) == {4}
        assert set(np.rad2deg(simulation.trials.change).round()) == {0, degrees}


@pytest.mark.long
def test_control_settings_apply_only_to_the_control(replication_outcome):
    noise_levels = [simulation.settings.get("agent.items.noise") for simulation in replication_outcome.simulations]
    assert noise_levels == [None, None, None, 0, 0, 0]


@pytest.mark.long
def test_untrained_agent_does_not_replicate_the_finding(replication_outcome):
    assert replication_outcome.result["holds"] == [False]
    assert replication_outcome.result["control"]["holds"] == [False]


@pytest.mark.long
def test_text_gives_the_claim_the_statistics_and_a_summary(replication_outcome):
    text = replication.format_findings([replication_outcome.result])
    assert text.startswith("8. larger changes are detected more often")
    assert "detected at 120 degrees" in text
    assert text.endswith("0 of 1 findings hold in at least 80% of the seeds.")
