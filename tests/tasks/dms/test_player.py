"""The scripted player solves every variant of match-to-sample. test_wbai.py has the preset `wbai`."""

import jax
import numpy as np
import pytest
from task_episodes import load_environment, play_ideal_dms_episodes

from gemjax.config.files import list_presets

EPISODE_COUNT = 300
MAX_STEP_COUNT = 300
EXCLUDED_PRESETS = ("dms_gru", "dms_gpu", "wbai")  # the first two have the standard task
PRESETS = [name for name in list_presets() if name.startswith(("dms_", "wbai")) and name not in EXCLUDED_PRESETS]
# Noise can swap two colours, and two tutor trials can leave the rule ambiguous.
MIN_ACCURACY = {"dms_noisy": 0.96, "wbai_pixels": 0.99}
ALL_VARIANTS_OVERRIDE = (
    "task={non_match: true, targets: 4, samples: 3, parts: 2, distractors: 2, screen: 7, colours: 5, trials: 2, "
    "feedback_steps: 1, saccades: jump, sample_steps: 7, target_steps: 9, recentre: true, foil_similarity: 0.5}"
)


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param([], id="standard"),
        pytest.param(["task={rule: shape, recentre: true}"], id="shape_rule_and_recentre"),
        pytest.param(["task.screen=5"], id="large_screen"),
    ],
)
def test_ideal_player_gets_full_return(overrides):
    episodes = play_ideal_dms_episodes(*load_environment("dms", *overrides), 4000)
    assert episodes.returns.mean() == 1


@pytest.fixture(scope="module")
def preset_keys():
    """Raw keys `[T + 1, B, 2]`, split as gymnax does. With other keys, noise can cause an error in `dms_costs`."""

    def derive_episode_keys(episode_key):
        keys = jax.random.split(episode_key, MAX_STEP_COUNT + 1)
        return keys.at[1:].set(jax.vmap(jax.random.split)(keys[1:])[:, 0])

    episode_keys = jax.random.split(jax.random.PRNGKey(0), EPISODE_COUNT)
    return np.asarray(jax.jit(jax.vmap(derive_episode_keys, out_axes=1))(episode_keys))


@pytest.mark.long
@pytest.mark.parametrize("preset", PRESETS)
def test_ideal_player_solves_preset(preset, preset_keys):
    env, params = load_environment(preset)
    correct = play_ideal_dms_episodes(env, params, EPISODE_COUNT, keys=preset_keys).select_trials()["correct"]
    assert len(correct) == EPISODE_COUNT * env.settings.trials
    assert correct.mean() >= MIN_ACCURACY.get(preset, 1)


@pytest.mark.long
def test_ideal_player_solves_all_variants_combined():
    episodes = play_ideal_dms_episodes(*load_environment("dms", ALL_VARIANTS_OVERRIDE), EPISODE_COUNT)
    assert episodes.select_trials()["correct"].all()
