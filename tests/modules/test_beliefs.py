"""Samples of a belief, compared with its evidence and its ambiguity."""

import functools
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from gemjax.modules.beliefs import Beliefs

GROUP_COUNT = 4
CLASS_COUNT = 4
SAMPLE_COUNT = 20_000
LOGIT_SCALES = np.array([0, 1, 3, 1000])  # from no information to certainty

parametrise_competition = pytest.mark.parametrize("has_competition", [True, False], ids=["softmax", "sigmoid"])


@functools.cache
def sample_beliefs(has_competition):
    """Return the `samples`, `evidence` and `ambiguity` of one belief for each of `LOGIT_SCALES`."""
    beliefs = Beliefs(GROUP_COUNT, CLASS_COUNT, has_competition)

    @jax.jit
    def compute_results(key):
        logits = LOGIT_SCALES[:, None] * jax.random.normal(key, (beliefs.feature_count,))
        noise = jax.random.uniform(key, (SAMPLE_COUNT, len(LOGIT_SCALES), beliefs.noise_size))
        return {
            "samples": beliefs.sample_features(logits, noise),
            "evidence": beliefs.compute_evidence(logits),
            "ambiguity": beliefs.ambiguity(logits),
        }

    return SimpleNamespace(**jax.device_get(compute_results(jax.random.key(0))))


@parametrise_competition
def test_sample_mean_equals_evidence(has_competition):
    results = sample_beliefs(has_competition)
    np.testing.assert_allclose(results.samples.mean(0), results.evidence, atol=0.015)


@parametrise_competition
def test_ambiguity_falls_from_1_to_0_as_logits_grow(has_competition):
    ambiguity = sample_beliefs(has_competition).ambiguity
    np.testing.assert_allclose(ambiguity[[0, -1]], [1, 0], atol=1e-4)
    assert (np.diff(ambiguity) < 0).all()


@parametrise_competition
def test_sample_variance_falls_to_0_as_logits_grow(has_competition):
    variance = sample_beliefs(has_competition).samples.var(0).mean(-1)
    assert variance[-1] == pytest.approx(0, abs=1e-4)
    assert (np.diff(variance) < 0).all()


def test_competition_activates_one_feature_in_each_group():
    groups = sample_beliefs(True).samples.reshape(-1, CLASS_COUNT)
    assert ((groups > 0).sum(-1) == 1).all()
