"""The built-in paradigms, played by the scripted player."""

import jax
import numpy as np
import pytest
from task_episodes import load_environment, play_episodes

from gemjax.tasks.paradigms.players import ideal_action

PRESETS = ["change_detection", "delayed_estimation", "serial_recognition", "retro_cue", "n_back", "bisection"]
EPISODE_COUNT = 40
TRIALS_PER_EPISODE = 4

pytestmark = pytest.mark.long


def load_paradigm(preset):
    return load_environment(preset, f"task.trials={TRIALS_PER_EPISODE}")


def play_ideal_episodes(preset):
    env, params = load_paradigm(preset)
    histories = [[] for _ in range(EPISODE_COUNT)]

    def select_actions(observation, state):
        for index, history in enumerate(histories):
            history.append({name: values[index] for name, values in observation.items()})
        actions = [ideal_action(env, history) for history in histories]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *actions)

    return play_episodes(env, params, select_actions, EPISODE_COUNT)


@pytest.fixture(scope="module")
def episodes_by_preset():
    return {preset: play_ideal_episodes(preset) for preset in PRESETS}


@pytest.mark.parametrize("preset", PRESETS)
def test_ideal_player_answers_every_trial_correctly_on_first_step(episodes_by_preset, preset):
    trials = episodes_by_preset[preset].select_trials()
    assert len(trials["correct"]) == EPISODE_COUNT * TRIALS_PER_EPISODE
    assert trials["correct"].all()
    np.testing.assert_array_equal(trials["response_time"], 1)


@pytest.mark.parametrize("preset", PRESETS)
def test_ideal_player_gets_full_return(episodes_by_preset, preset):
    np.testing.assert_allclose(episodes_by_preset[preset].returns, TRIALS_PER_EPISODE, atol=1e-4)


@pytest.mark.parametrize("preset", PRESETS)
def test_answers_vary(episodes_by_preset, preset):
    assert len(np.unique(episodes_by_preset[preset].select_trials()["answer"])) > 1


@pytest.mark.parametrize("preset", ["change_detection", "delayed_estimation", "serial_recognition", "retro_cue"])
def test_every_set_size_occurs(episodes_by_preset, preset):
    _, params = load_paradigm(preset)
    set_sizes = episodes_by_preset[preset].select_trials()["set_size"]
    assert set(set_sizes) == set(range(1, params.set_size_max + 1))
