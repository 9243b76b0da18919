"""The preset `wbai`: match-to-sample with a hidden rule, tutor trials and feedback lamps."""

import numpy as np
import pytest
from task_episodes import load_environment, play_ideal_dms_episodes

from gemjax.tasks.dms import DMSPhase

EPISODE_COUNT = 1000
TUTOR_TRIAL_COUNT = 2
BAR_RULE_INDEX = 2

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def episodes():
    return play_ideal_dms_episodes(*load_environment("wbai"), EPISODE_COUNT)


@pytest.fixture(scope="module")
def trials(episodes):
    return episodes.select_trials()


def test_ideal_player_solves_six_trials_per_episode(trials):
    assert len(trials["correct"]) == 6 * EPISODE_COUNT
    assert trials["correct"].mean() >= 0.99  # two tutor trials can leave the rule ambiguous


def test_action_count_is_28():
    env, params = load_environment("wbai")
    assert env.action_space(params).n == 28


def test_tutor_trials_have_fixed_phase_durations(episodes):
    expected_phases = np.tile(np.repeat(list(DMSPhase), [7, 7, 4, 4]), TUTOR_TRIAL_COUNT)
    assert (episodes.labels["phase"][:, : len(expected_phases)] == expected_phases).all()


def test_only_scored_trials_are_rewarded(episodes, trials):
    assert not episodes.reward[episodes.labels["trial"] < TUTOR_TRIAL_COUNT].any()
    assert set(trials["reward"]) <= {-1, 1}


def test_lamp_is_lit_exactly_during_feedback(episodes):
    is_lit = episodes.observation["lamps"].any((-2, -1))
    np.testing.assert_array_equal(is_lit, episodes.labels["phase"] == DMSPhase.FEEDBACK)


def test_tutor_lamp_marks_correct_key(episodes):
    lit_mask = episodes.observation["lamps"].any(-1)
    tutor_feedback_mask = (episodes.labels["trial"] < TUTOR_TRIAL_COUNT) & lit_mask.any(-1)
    sides = episodes.labels["side"][tutor_feedback_mask]
    np.testing.assert_array_equal(lit_mask[tutor_feedback_mask], np.eye(2)[sides])


def test_rule_is_constant_within_episode(episodes):
    rules = episodes.labels["rule"]
    assert (rules == rules[:, :1]).all()


def test_rules_are_equally_likely(episodes):
    np.testing.assert_allclose(np.bincount(episodes.labels["rule"][:, 0]) / EPISODE_COUNT, 1 / 3, atol=0.05)


def test_bar_is_shown_only_under_bar_rule(trials):
    np.testing.assert_array_equal(trials["sample"][:, 16:].any(-1), trials["rule"] == BAR_RULE_INDEX)


def test_conflict_rates_match_closed_form(trials):
    rates = [trials["conflict"][trials["rule"] == rule_index].mean() for rule_index in range(3)]
    np.testing.assert_allclose(rates, [5 / 36, 2 / 9, 0], atol=0.03)


def play_conflict_trials(hidden_sense=None):
    env, params = load_environment("wbai", "task.conflict=true")
    return play_ideal_dms_episodes(env, params, EPISODE_COUNT, hidden_sense).select_trials()


def test_conflict_trials_are_solved_with_lamps():
    trials = play_conflict_trials()
    assert trials["conflict"].all()
    assert trials["correct"].all()


def test_conflict_trials_are_at_chance_without_lamps():
    trials = play_conflict_trials(hidden_sense="lamps")
    assert trials["correct"].mean() == pytest.approx(0.5, abs=0.05)
    assert set(trials["reward"][~trials["correct"]]) == {-1}
