"""Each finding's measure holds for simulated trials that have its effect, and not for trials that lack it."""

import numpy as np
import pandas as pd
import pytest

from gemjax.findings.catalogue import FINDINGS

TRIAL_COUNT = 20_000
TRIALS_PER_EPISODE = 4
ITEM_COUNT = 4


class SimulatedSubject:
    """Generates trials with every human effect if `has_effects`, and otherwise trials that no condition affects."""

    def __init__(self, has_effects):
        self.has_effects = has_effects
        self.rng = np.random.default_rng(0)

    def play_trials(self, episode_multiplier=1, set_size=3, delay=1, change=150, distracted=0):
        trials = self.sample_conditions()
        return trials.assign(
            answered=True,
            change=change,
            correct=self.sample_scores(trials, set_size, delay, change, distracted),
            error=self.sample_errors(trials, set_size),
            response=self.sample_bisection_responses(trials),
            response_time=self.rng.poisson(2 + self.has_effects * set_size / 4, TRIAL_COUNT),
        )

    def play_n_back(self):
        trials = self.sample_conditions()
        false_alarm_rate = 0.1 + 0.1 * self.has_effects * trials.lure
        return trials.assign(answer=0, response=np.int32(self.sample_flags(false_alarm_rate)))

    def sample_flags(self, probability):
        return self.rng.random(TRIAL_COUNT) < np.asarray(probability)

    def sample_angles(self):
        return self.rng.uniform(-np.pi, np.pi, TRIAL_COUNT)

    def sample_conditions(self):
        episodes, trial_indices = np.divmod(np.arange(TRIAL_COUNT), TRIALS_PER_EPISODE)
        ring_positions = np.argsort(self.rng.random((TRIAL_COUNT, 8)), axis=1)
        boundaries = 8.0 * 2 ** self.rng.integers(3, size=TRIAL_COUNT)
        columns = {f"colours_{index}": self.sample_angles() for index in range(ITEM_COUNT)}
        columns |= {f"places_{index}": ring_positions[:, index] for index in range(ITEM_COUNT)}
        return pd.DataFrame(columns).assign(
            episode=episodes,
            trial=trial_indices,
            answer=columns["colours_0"],
            position=self.rng.integers(7, size=TRIAL_COUNT),
            cued=self.sample_flags(0.5),
            lure=self.sample_flags(0.5),
            distractor_offset=self.sample_angles(),
            boundary=boundaries,
            interval=boundaries * 3 ** self.rng.uniform(-0.5, 0.5, TRIAL_COUNT),
        )

    def sample_scores(self, trials, set_size, delay, change, distracted):
        if not self.has_effects:
            return self.sample_flags(0.75)
        retention = min(3 / set_size, 0.9) * (0.2 + 0.8 * 0.96**delay) * min(change / 150, 1.1)
        cue_benefit = 0.02 * set_size * (trials.cued - 0.5)
        primacy_and_recency = 0.1 * (trials.position == 1) + 0.3 * (trials.position == 6)
        distractor_cost = 0.2 * distracted * (trials.distractor_offset.abs() < 1)
        return self.sample_flags(0.5 + (retention + cue_benefit + primacy_and_recency - distractor_cost) / 2)

    def sample_errors(self, trials, set_size):
        if not self.has_effects:
            return self.rng.vonmises(0, 8, TRIAL_COUNT)
        attraction = 0.1 * np.sin(np.roll(trials.answer, 1) - trials.answer)
        if set_size == 1:
            return attraction
        is_later_trial = trials.trial > 0
        errors = self.rng.vonmises(0, 20 / set_size / (1 + is_later_trial)) + attraction * is_later_trial
        is_swap = (abs(trials.places_0 - trials.places_1) == 1) & self.sample_flags(0.6)
        errors = np.where(is_swap, trials.colours_1 - trials.answer, errors)
        is_guess = self.sample_flags(0.03 * set_size)
        return np.where(is_guess, self.sample_angles(), errors)

    def sample_bisection_responses(self, trials):
        deviation = 0.2 * trials.boundary if self.has_effects else 3
        perceived_interval = trials.interval + deviation * self.rng.normal(size=TRIAL_COUNT)
        return np.int32(perceived_interval > trials.boundary)


@pytest.fixture(params=FINDINGS, ids=lambda finding: finding.measure_fn.__name__)
def finding(request):
    return request.param


def measure_subject(finding, has_effects):
    subject = SimulatedSubject(has_effects)
    trial_sources = [subject.play_trials, subject.play_n_back]
    return finding.measure_fn(*trial_sources[: len(finding.paradigms)])


def test_finding_is_replicated_by_trials_with_its_effect(finding):
    measurement = measure_subject(finding, has_effects=True)
    assert measurement.is_replicated, measurement.statistics


def test_finding_is_not_replicated_by_trials_without_effects(finding):
    measurement = measure_subject(finding, has_effects=False)
    assert not measurement.is_replicated, measurement.statistics


@pytest.mark.parametrize("has_effects", [False, True], ids=["without_effects", "with_effects"])
def test_every_human_statistic_is_measured(finding, has_effects):
    assert finding.human_statistics.keys() <= measure_subject(finding, has_effects).statistics.keys()
