"""The network that approximates an agent's likelihood, trained on a simulator whose accuracy has a closed form."""

import numpy as np
import pandas as pd
import pytest
from analysed_runs import CHANGE_DETECTION_PATH
from trial_tables import SCORES, SET_SIZES

from gemjax.analysis.trials import EPISODES_PER_BATCH
from gemjax.fitting import emulator
from gemjax.fitting.data import TrialData
from gemjax.runs.evaluation_request import EvaluationRequest

pytestmark = pytest.mark.long


def compute_accuracy(noise, sharing, set_size):
    return 0.5 + 0.5 * np.exp(-2 * noise * set_size**sharing)


def simulate_trials(episode_count, settings):
    """Return trials as `TrialSimulator` does, with one value of each setting for each batch of episodes."""
    assert settings.keys() <= EvaluationRequest.from_run(CHANGE_DETECTION_PATH).config.get_traced_values().keys()
    np.testing.assert_array_equal(settings["task.set_size_min"], settings["task.set_size_max"])
    accuracy = compute_accuracy(
        settings["agent.items.noise"], settings["agent.items.sharing"], settings["task.set_size_max"]
    )
    is_correct = np.random.default_rng(0).random(episode_count) < np.repeat(accuracy, EPISODES_PER_BATCH)
    return pd.DataFrame({"episode": np.arange(episode_count), "correct": is_correct, "answered": True})


@pytest.fixture(scope="module")
def emulated_model():
    data = TrialData.from_columns({"set_size": SET_SIZES, "correct": SCORES})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(emulator, "TrialSimulator", lambda request, checkpoint: simulate_trials)
        patch.setattr(emulator, "UPDATE_COUNT", 500)
        return emulator.train_emulator(EvaluationRequest.from_run(CHANGE_DETECTION_PATH), data, "latest")


def test_varied_set_size_frees_noise_and_sharing(emulated_model):
    assert list(emulated_model.parameter_ranges) == ["noise", "sharing", "lapse"]


def test_emulator_predicts_the_accuracy_of_the_simulator(emulated_model):
    noise = np.array([[0.05], [0.15], [0.4], [0.15]])
    sharing = np.array([[0.6], [0.3], [0.6], [1.1]])
    retention = emulated_model.predict_without_lapses({"noise": noise, "sharing": sharing})
    np.testing.assert_allclose(0.5 + retention / 2, compute_accuracy(noise, sharing, np.array([2, 4])), atol=0.03)
