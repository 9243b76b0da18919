"""The distribution of the stimuli in a match-to-sample trial."""

from typing import NamedTuple

import numpy as np
import pytest
from task_episodes import create_constant_policy, load_environment, play_episodes, reset_episodes

from gemjax.tasks.dms import DMSAction, DMSState

TRIAL_COUNT = 20_000
COLOUR_FEATURES = slice(0, 8)


class Trials(NamedTuple):
    """`samples` and `targets` are `[trials, items, parts, features]`. The correct target comes first."""

    samples: np.ndarray
    targets: np.ndarray
    state: DMSState


def sample_trials(*overrides, **changed_params):
    env, params = load_environment("dms", *overrides)
    settings = env.settings
    _, state = reset_episodes(env, params.replace(**changed_params), TRIAL_COUNT)
    stimuli = state.stimuli.reshape(TRIAL_COUNT, -1, settings.parts, state.stimuli.shape[-1])
    target_indices = settings.samples + (state.side[:, None] + np.arange(settings.targets)) % settings.targets
    targets = np.take_along_axis(stimuli, target_indices[..., None, None], 1)
    return Trials(stimuli[:, : settings.samples], targets, state)


@pytest.mark.parametrize(
    ("overrides", "shared_features"),
    [pytest.param([], range(8), id="colour"), pytest.param(["task.rule=shape"], range(8, 16), id="shape")],
)
def test_features_are_independent_except_rule_features_of_correct_target(overrides, shared_features):
    samples, targets, _ = sample_trials(*overrides)
    features = np.concatenate([samples, targets], 1).reshape(TRIAL_COUNT, 48)
    expected_covariance = np.eye(48)
    for index in shared_features:
        expected_covariance[index, 16 + index] = 1
        expected_covariance[16 + index, index] = 1
    np.testing.assert_allclose(np.cov(features.T), expected_covariance, atol=0.04)
    assert abs(features.mean()) < 0.01


def test_sides_are_equally_likely():
    assert sample_trials().state.side.mean() == pytest.approx(0.5, abs=0.01)


@pytest.fixture(scope="module", params=[False, True], ids=["match", "non_match"])
def is_non_match(request):
    return request.param


@pytest.fixture(scope="module")
def four_target_trials(is_non_match):
    return sample_trials("task={samples: 2, targets: 4, colours: 3}", f"task.non_match={is_non_match}")


def compare_colours(trials):
    """Return whether each target has the colour of each sample, `[trials, targets, samples]`."""
    return (trials.targets[:, :, None, 0, COLOUR_FEATURES] == trials.samples[:, None, :, 0, COLOUR_FEATURES]).all(-1)


def test_only_correct_target_satisfies_rule(four_target_trials, is_non_match):
    expected_match_mask = (np.arange(4) == 0) ^ is_non_match
    assert (compare_colours(four_target_trials).any(-1) == expected_match_mask).all()


def test_targets_match_only_cued_sample(four_target_trials):
    cued_mask = np.eye(2)[four_target_trials.state.cued_sample_index]
    np.testing.assert_array_equal(compare_colours(four_target_trials).any(1), cued_mask)


def test_side_and_cued_sample_are_jointly_uniform(four_target_trials):
    state = four_target_trials.state
    frequencies = np.bincount(2 * state.side + state.cued_sample_index) / TRIAL_COUNT
    np.testing.assert_allclose(frequencies, 1 / 8, atol=0.02)


def test_foil_similarity_is_correlation_in_rule_features():
    samples, targets, _ = sample_trials(foil_similarity=0.6)
    foils = targets[:, 1, 0]
    np.testing.assert_allclose((samples[:, 0, 0] * foils).mean(0), [0.6] * 8 + [0] * 8, atol=0.06)
    np.testing.assert_allclose(foils.var(0), 1, atol=0.08)


def test_compound_foil_differs_in_one_random_part():
    samples, targets, _ = sample_trials("task.parts=2")
    match_mask = (samples == targets)[..., COLOUR_FEATURES].all(-1)  # [trials, targets, parts]
    assert match_mask[:, 0].all()
    np.testing.assert_array_equal(match_mask[:, 1].sum(-1), 1)
    assert match_mask[:, 1, 0].mean() == pytest.approx(0.5, abs=0.03)


def test_familiar_label_marks_foil_with_previous_sample_colour():
    episodes = play_episodes(*load_environment("dms_series"), create_constant_policy(DMSAction.LEFT_KEY), 300)
    trials = {name: values.reshape(300, 6, *values.shape[1:]) for name, values in episodes.select_trials().items()}
    foils = np.take_along_axis(trials["targets"], 1 - trials["side"][..., None, None], 2)[:, :, 0]
    is_repeated = (foils[:, 1:, COLOUR_FEATURES] == trials["sample"][:, :-1, COLOUR_FEATURES]).all(-1)
    assert is_repeated.any()
    np.testing.assert_array_equal(trials["familiar"][:, 1:], is_repeated)
    assert not trials["familiar"][:, 0].any()
