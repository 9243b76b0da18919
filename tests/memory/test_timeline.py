"""The timeline, compared with closed forms, and the agreement of its `step` and `sequence` methods."""

from types import SimpleNamespace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from long_scans import run_optimised, scan_in_chunks
from scipy.stats import gamma

from gemjax.timeline import Timeline


def run_steps(timeline, events, first=None):
    """Return the same results as `timeline.sequence`, computed with one call of `timeline.step` for each step."""

    def run_step(state, step_inputs):
        state = timeline.step(state, *step_inputs)
        return state, timeline.time_cells(state)

    @jax.jit
    def scan_steps(events, first):
        return scan_in_chunks(run_step, timeline.empty(events.shape[1:]), (events, first))

    return run_optimised(scan_steps, events, first)


def run_sequence(timeline, events):
    return run_optimised(jax.jit(timeline.sequence), events)


def create_impulse(step_count):
    """Return events `[T, 1]` with a unit impulse on step 0."""
    return np.eye(step_count, 1, dtype=np.float32)


@pytest.mark.long
@pytest.mark.parametrize("run_timeline", [run_steps, run_sequence], ids=["step", "sequence"])
@pytest.mark.parametrize(
    ("order", "dt"),
    [pytest.param(order, dt, id=f"order_{order}-dt_{dt}") for order, dt in [(1, 1.0), (4, 0.5), (10, 1.0), (16, 0.5)]],
)
def test_impulse_response_is_gamma_density(order, dt, run_timeline):
    timeline = Timeline(cells=25, order=order, tau_min=1, tau_max=10_000, dt=dt)
    step_count = int(40_000 / dt)
    times = dt * np.arange(step_count)[:, None]
    scales = np.geomspace(1, 10_000, 25) / order
    expected = gamma.pdf(times, order + 1, scale=scales)
    peak_densities = gamma.pdf(order * scales, order + 1, scale=scales)
    _, time_cells = run_timeline(timeline, create_impulse(step_count))
    assert time_cells.dtype == np.float32
    assert (np.abs(time_cells[:, 0] - expected) / peak_densities).max() < 1e-4


def test_laplace_layer_decays_exponentially():
    timeline = Timeline(cells=5, order=4, tau_min=10, tau_max=1000)
    state, _ = run_steps(timeline, create_impulse(21))
    decay_rates = 4 / np.geomspace(10, 1000, 5)
    np.testing.assert_allclose(jax.jit(timeline.laplace)(state)[0], np.exp(-20 * decay_rates), rtol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize(
    ("step_count", "batch_shape"),
    [
        pytest.param(1, (), id="empty_half-unbatched"),
        pytest.param(31, (3,), id="partial_chunk"),
        pytest.param(64, (2, 3), id="whole_chunk-two_batch_axes"),
        pytest.param(3001, (3,), id="many_chunks"),
    ],
)
def test_sequence_in_two_halves_matches_steps_across_resets(step_count, batch_shape):
    rng = np.random.default_rng(step_count)
    timeline = Timeline(cells=12, order=8, tau_min=2, tau_max=2000)
    events = rng.normal(size=(step_count, *batch_shape, 2)).astype(np.float32)
    first = rng.random((step_count, *batch_shape)) < 3 / step_count
    middle = step_count // 2

    @jax.jit
    def run_halves(events, first):
        state, early_cells = timeline.sequence(events[:middle], first[:middle])
        state, late_cells = timeline.sequence(events[middle:], first[middle:], state)
        return state, jnp.concatenate([early_cells, late_cells])

    state, time_cells = jax.device_get(run_halves(events, first))
    expected_state, expected_cells = run_steps(timeline, events, first)
    assert np.abs(time_cells - expected_cells).max() <= 1e-4 * np.abs(expected_cells).max()
    np.testing.assert_allclose(state, expected_state, atol=1e-4 * np.abs(expected_state).max())


class TimelineModel(nn.Module):
    """A dense layer followed by a timeline whose `tau_max` is a param."""

    @nn.compact
    def __call__(self, inputs):
        tau_max = self.param("tau_max", lambda key: jnp.float32(30))
        _, time_cells = Timeline(cells=4, tau_max=tau_max).sequence(nn.Dense(2)(inputs))
        return time_cells[-1].sum()


@pytest.fixture(scope="module")
def model_derivatives():
    """The gradient of `TimelineModel`, and a central difference with respect to `tau_max`."""
    inputs = np.random.default_rng(0).normal(1, 1, (40, 3)).astype(np.float32)
    params = jax.jit(TimelineModel().init)(jax.random.key(1), inputs)["params"]

    @jax.jit
    @jax.value_and_grad
    def compute_loss(params):
        return TimelineModel().apply({"params": params}, inputs)

    _, gradient = compute_loss(params)
    upper_loss, _ = compute_loss(params | {"tau_max": np.float32(30.5)})
    lower_loss, _ = compute_loss(params | {"tau_max": np.float32(29.5)})
    return SimpleNamespace(gradient=jax.device_get(gradient), central_difference=float(upper_loss) - float(lower_loss))


def test_tau_max_gradient_matches_central_difference(model_derivatives):
    assert model_derivatives.gradient["tau_max"] == pytest.approx(model_derivatives.central_difference, rel=0.02)


def test_gradient_reaches_layer_before_timeline(model_derivatives):
    assert np.abs(model_derivatives.gradient["Dense_0"]["kernel"]).min() > 0


def test_zero_tau_min_is_rejected():
    with pytest.raises(ValueError, match="tau_min"):
        Timeline(tau_min=0)
