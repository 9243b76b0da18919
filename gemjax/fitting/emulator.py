"""A neural network that approximates a trained agent's likelihood, so that the agent can be fitted like any model.

The likelihood has no closed form. The agent is therefore simulated with parameters sampled from their ranges, and a
small network learns the probability of each outcome from the simulated trials, as in Fengler et al. (2021).
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jax import Array
from scipy.stats import qmc

from gemjax.analysis.trials import EPISODES_PER_BATCH, TrialSimulator
from gemjax.fitting.data import TrialData, compute_error_bins
from gemjax.fitting.models import BehaviourModel, ParameterRange, ParameterValues, compute_von_mises_probabilities
from gemjax.fitting.roles import format_role_option
from gemjax.runs.evaluation_request import EvaluationRequest
from gemjax.runtime.errors import InputError, RunError
from gemjax.runtime.types import PRNGKey
from gemjax.runtime.xla_hints import compile_with_hints
from gemjax.settings.paradigms import RING_POSITION_COUNT

PARAMETER_SAMPLE_COUNT = 512  # each sample is simulated for one batch of episodes
MAX_DELAY_STEPS = 64
MIN_ANSWERED_FRACTION = 0.25
ITEMS_SETTING_PREFIX = "agent.items."

HIDDEN_SIZE = 32
LEARNING_RATE = 0.01
UPDATE_COUNT = 3000
MINIBATCH_SIZE = 1024
LIKELIHOOD_EPSILON = 1e-9  # keeps the log-likelihood finite
ERROR_MIXTURE_COMPONENTS = compute_von_mises_probabilities(np.append(0, np.geomspace(0.3, 300, 15)))
"""The von Mises distributions that the network mixes to predict angular errors, `[components, error bins]`."""

type TrainingState = tuple[optax.Params, optax.OptState]
"""The network's params and the optimiser's state."""


@dataclass(frozen=True)
class _InputSpace:
    """The network's inputs: the agent's free parameters, and optionally `set_size` and `delay` (in steps)."""

    parameter_ranges: dict[str, ParameterRange]
    has_set_size: bool
    has_delay: bool

    def sample_values(self, conditions: pd.DataFrame) -> dict[str, np.ndarray]:
        """Return quasi-random values `[PARAMETER_SAMPLE_COUNT]` of each input. Set sizes come from `conditions`."""
        sampler = qmc.Sobol(len(self.parameter_ranges) + 2, rng=0)
        *parameter_fractions, set_size_fractions, delay_fractions = sampler.random(PARAMETER_SAMPLE_COUNT).T
        samples = {
            key: parameter_range.from_fraction(fractions)
            for (key, parameter_range), fractions in zip(
                self.parameter_ranges.items(), parameter_fractions, strict=True
            )
        }
        if self.has_set_size:
            set_sizes = np.unique(conditions.set_size)
            samples["set_size"] = set_sizes[np.int32(set_size_fractions * len(set_sizes))]
        if self.has_delay:
            # Integers from 0 to MAX_DELAY_STEPS, such that delay + 1 is approximately log-uniform.
            samples["delay"] = np.floor((MAX_DELAY_STEPS + 2) ** delay_fractions) - 1
        return samples

    def encode_values(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return `values` broadcast and stacked as `[..., inputs]`, with each input scaled to about [-1, 1]."""
        fractions = [parameter_range.to_fraction(values[key]) for key, parameter_range in self.parameter_ranges.items()]
        if self.has_set_size:
            fractions.append(np.log(values["set_size"]) / np.log(RING_POSITION_COUNT))
        if self.has_delay:
            fractions.append(np.log1p(values["delay"]) / np.log1p(MAX_DELAY_STEPS))
        return 2 * np.stack(np.broadcast_arrays(*fractions), axis=-1) - 1


def select_free_parameters(request: EvaluationRequest, data: TrialData) -> dict[str, ParameterRange]:
    """Select the agent's parameters that are identifiable from `data`.

    Args:
        request: The run and the config to fit.
        data: The subjects' trials.

    Returns:
        Each parameter's range, by setting key. An agent without the faculty `items` has the one parameter `noise`,
        which is the value of `--noise`.
    """
    if f"{ITEMS_SETTING_PREFIX}noise" not in request.config.get_traced_values():
        return {"noise": ParameterRange(0.02, 4, is_log_scale=True)}
    ranges = {f"{ITEMS_SETTING_PREFIX}noise": ParameterRange(0.02, 0.6, is_log_scale=True)}
    if "set_size" in data.varied_conditions:
        ranges[f"{ITEMS_SETTING_PREFIX}sharing"] = ParameterRange(0.1, 1.3)
    if data.is_circular:
        ranges[f"{ITEMS_SETTING_PREFIX}variability"] = ParameterRange(0, 1.2)
    return ranges


def check_task_conditions(request: EvaluationRequest, data: TrialData) -> None:
    """Check that the run's task can present every condition in `data`.

    Args:
        request: The run and the config to fit.
        data: The subjects' trials.

    Raises:
        InputError: If `data` varies a condition that the task cannot, or has a set size above `RING_POSITION_COUNT`.
    """
    for name in data.varied_conditions:
        if f"task.{name}_max" not in request.config.get_traced_values():
            raise InputError(
                f"{format_role_option(name)}: {request.config.task.id} cannot vary {name} from trial to trial. "
                "Fit a run of change_detection or delayed_estimation, or keep one value with --where."
            )
    if not _uses_data_set_sizes(request, data):
        return
    largest_set_size = data.conditions.set_size.max()
    if largest_set_size > RING_POSITION_COUNT:
        raise InputError(
            f"--set-size: {largest_set_size:.0f} is above the limit of {RING_POSITION_COUNT}. "
            "Select the smaller set sizes with --where."
        )


def train_emulator(request: EvaluationRequest, data: TrialData, checkpoint: str | int) -> BehaviourModel:
    """Simulate the agent, and train a network to predict its outcomes in the conditions of `data`.

    Args:
        request: The run, member and config to simulate.
        data: The subjects' trials. Only their conditions and their type of outcome are used.
        checkpoint: The checkpoint to load the agent from.

    Returns:
        The agent as a model, with the parameters of `select_free_parameters`. If the delay varies, it also has the
        parameter `scale`: the number of agent steps in one unit of the data's delay.

    Raises:
        RunError: If the agent answers less than `MIN_ANSWERED_FRACTION` of the simulated trials.
    """
    conditions = data.conditions
    free_parameters = select_free_parameters(request, data)
    input_space = _InputSpace(
        parameter_ranges=free_parameters,
        has_set_size=_uses_data_set_sizes(request, data),
        has_delay="delay" in data.varied_conditions,
    )
    samples = input_space.sample_values(conditions)
    trials = _simulate_trials(request, checkpoint, samples)
    if data.is_circular:
        outcomes = compute_error_bins(trials.error.to_numpy())
        components = ERROR_MIXTURE_COMPONENTS
    else:
        outcomes = trials.correct.to_numpy(int)
        components = np.eye(2)
    trial_inputs = input_space.encode_values(samples)[trials.episode // EPISODES_PER_BATCH]
    predict_outcomes = _train_mixture_network(trial_inputs, outcomes, components)

    ranges = {key.removeprefix(ITEMS_SETTING_PREFIX): value for key, value in free_parameters.items()}
    if input_space.has_delay:
        longest_delay = conditions.delay.max()
        ranges["scale"] = ParameterRange(1 / longest_delay, MAX_DELAY_STEPS / longest_delay, is_log_scale=True)

    def predict_without_lapses(parameters: ParameterValues) -> np.ndarray:
        # Adding zeros broadcasts each parameter to [points, conditions], even if no condition is a network input.
        zeros = np.zeros(len(conditions))
        values = {key: parameters[key.removeprefix(ITEMS_SETTING_PREFIX)] + zeros for key in free_parameters}
        values |= {name: conditions[name].to_numpy() for name in conditions}
        if input_space.has_delay:
            values["delay"] = parameters["scale"] * values["delay"]
        probabilities = predict_outcomes(input_space.encode_values(values))
        if data.is_circular:
            return probabilities
        chance = request.task.env.chance
        return (probabilities[..., 1] - chance) / (1 - chance)

    return BehaviourModel(ranges, predict_without_lapses)


def _uses_data_set_sizes(request: EvaluationRequest, data: TrialData) -> bool:
    """Return whether the agent is simulated at the set sizes in `data`, instead of those in its config."""
    return "set_size" in data.conditions and "task.set_size_max" in request.config.get_traced_values()


def _simulate_trials(
    request: EvaluationRequest, checkpoint: str | int, samples: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """Return the answered trials from one batch of episodes for each sample of the network's inputs."""
    settings = {}
    for name, values in samples.items():
        if name in ("set_size", "delay"):
            settings[f"task.{name}_min"] = values
            settings[f"task.{name}_max"] = values
        else:
            settings[name] = values
    simulator = TrialSimulator(request, checkpoint)
    trials = simulator(PARAMETER_SAMPLE_COUNT * EPISODES_PER_BATCH, settings)

    # A timeout counts as a missing trial, as it does in the subjects' data.
    answered_trials = trials[trials.answered] if "answered" in trials else trials
    if len(answered_trials) < MIN_ANSWERED_FRACTION * len(trials):
        answered_fraction = len(answered_trials) / len(trials)
        raise RunError(f"the agent answers only {answered_fraction:.0%} of trials. Train it for longer.")
    return answered_trials


def _train_mixture_network(
    inputs: np.ndarray, outcomes: np.ndarray, components: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Train a network, by maximum likelihood, to output the weights of a mixture of fixed distributions.

    Args:
        inputs: The network's inputs, `[trials, inputs]`.
        outcomes: Each trial's outcome index, `[trials]`.
        components: The probability of each outcome under each component, `[components, outcomes]`.

    Returns:
        A function from inputs `[..., inputs]` to outcome probabilities `[..., outcomes]`.
    """
    network = nn.Sequential(
        [nn.Dense(HIDDEN_SIZE), nn.tanh, nn.Dense(HIDDEN_SIZE), nn.tanh, nn.Dense(len(components)), nn.softmax]
    )
    optimiser = optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, UPDATE_COUNT))

    def compute_loss(params: optax.Params, batch_inputs: Array, component_likelihoods: Array) -> Array:
        mixture_weights = jnp.asarray(network.apply(params, batch_inputs))
        likelihoods = jnp.vecdot(component_likelihoods, mixture_weights)
        return -jnp.log(likelihoods + LIKELIHOOD_EPSILON).mean()

    @compile_with_hints
    def train_params(trial_inputs: Array, component_likelihoods: Array) -> optax.Params:
        def update_params(state: TrainingState, rng_key: PRNGKey) -> tuple[TrainingState, None]:
            params, optimiser_state = state
            indices = jax.random.randint(rng_key, (MINIBATCH_SIZE,), 0, len(trial_inputs))
            gradients = jax.grad(compute_loss)(params, trial_inputs[indices], component_likelihoods[indices])
            updates, optimiser_state = optimiser.update(gradients, optimiser_state)
            return (optax.apply_updates(params, updates), optimiser_state), None

        params = network.init(jax.random.key(0), trial_inputs[:1])
        update_keys = jax.random.split(jax.random.key(1), UPDATE_COUNT)
        (params, _), _ = jax.lax.scan(update_params, (params, optimiser.init(params)), update_keys)
        return params

    trained_params = train_params(np.float32(inputs), np.float32(components.T[outcomes]))
    apply_network = compile_with_hints(network.apply)

    def predict_outcomes(query_inputs: np.ndarray) -> np.ndarray:
        mixture_weights = apply_network(trained_params, np.float32(query_inputs))
        return np.asarray(mixture_weights, float) @ components

    return predict_outcomes
