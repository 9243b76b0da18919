"""The replay buffer's reservoir sample, and its quantisation."""

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gemjax.agents import Percept, Segment
from gemjax.settings.agents import ReplaySettings
from gemjax.training.replay import ReplayBuffer
from gemjax.training.shard import Shard

QUANTISED_SETTINGS = ReplaySettings(capacity=2, bits=8)


def create_numbered_segment(number):
    percept = Percept(observation=None, last_action=None, last_reward=None, first=jnp.ones((2, 3), bool))
    return Segment(percept, action=None, reward=jnp.full((2, 3), number, float), terminated=None, extras={})


def test_buffer_keeps_eligible_rollouts_with_highest_advantage_variance():
    def add_rollout(index, buffer):
        advantage_variance = jnp.where(index % 25 == 10, 1.0, 0.01)
        is_eligible = index != 85
        segment = create_numbered_segment(index)
        return buffer.add_rollout(segment, advantage_variance, jax.random.key(index), is_eligible, Shard())

    @jax.jit
    def sample_each_entry():
        buffer = ReplayBuffer.create_empty(create_numbered_segment(0), ReplaySettings(capacity=3))
        buffer = jax.lax.fori_loop(0, 100, add_rollout, buffer)
        return buffer.sample_batch(env_indices=jnp.arange(3), noise=jnp.array([0.1, 0.5, 0.9]))

    rollout_indices = sample_each_entry().reward.tolist()[0]
    assert sorted(rollout_indices) == [10, 35, 60]


def create_random_segment(seed, scale, offset):
    """Return a segment `[5, 4]` in which about half of the observations are zero."""
    rng = np.random.default_rng(seed)
    features = offset + scale * rng.normal(size=(5, 4, 3))
    visible_mask = rng.integers(0, 2, (5, 4, 1))
    action = np.eye(3, dtype=np.float32)[rng.integers(0, 3, (5, 4))]
    flags = rng.random((5, 4)) < 0.5
    percept = Percept(observation=np.float32(features * visible_mask), last_action=None, last_reward=None, first=flags)
    return Segment(
        percept, action, reward=np.zeros((5, 4), np.float32), terminated=flags, extras={"count": 300 * flags}
    )


segments = st.builds(create_random_segment, st.integers(0, 999), st.floats(1e-3, 1e4), st.floats(-1e4, 1e4))


@jax.jit
def store_segment(segment):
    buffer = ReplayBuffer.create_empty(segment, QUANTISED_SETTINGS)
    return buffer.add_rollout(segment, 1.0, jax.random.key(0), True, Shard())


def store_and_sample(segment):
    sample = jax.jit(ReplayBuffer.sample_batch)(store_segment(segment), np.arange(4), np.zeros(4))
    return jax.device_get(sample)


def test_quantised_buffer_stores_bytes():
    buffer = store_segment(create_random_segment(seed=0, scale=1, offset=0))
    assert buffer.segments.percept.observation.dtype == np.uint8


@given(segments)
def test_quantisation_preserves_one_hot_vectors(segment):
    np.testing.assert_array_equal(store_and_sample(segment).action, segment.action)


@given(segments)
def test_quantisation_preserves_integers(segment):
    np.testing.assert_array_equal(store_and_sample(segment).extras["count"], segment.extras["count"])


@given(segments)
def test_quantisation_preserves_zeros(segment):
    sample = store_and_sample(segment)
    assert not sample.reward.any()
    assert not sample.percept.observation[segment.percept.observation == 0].any()


@given(segments)
def test_quantisation_error_is_at_most_half_a_level(segment):
    observation = segment.percept.observation
    nonzero_range = np.ma.masked_equal(observation, 0).ptp((0, 1)).filled(0)
    max_error = nonzero_range / 508 + 1e-6 * np.abs(observation).max()
    error = np.abs(store_and_sample(segment).percept.observation - observation)
    assert (error <= max_error).all()
