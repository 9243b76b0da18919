"""The interface of a model that can be fitted, and the reference models that the agent is compared with.

A model is evaluated at many parameter vectors at once. In array shapes, `points` is the number of those vectors.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, i0e, i1e, ndtr, ndtri

from gemjax.fitting.data import ERROR_BIN_ANGLES, ERROR_BIN_WIDTHS, TrialData

type ParameterValues = dict[str, np.ndarray]
"""Each parameter's values, `[points, 1]`, by name."""

CONCENTRATIONS = np.append(0, np.geomspace(0.05, 1000, 47))
"""The von Mises concentrations on which the variable-precision model is discretised."""
MIN_OUTCOME_PROBABILITY = 1e-4  # of a correct answer, and of an incorrect one


@dataclass(frozen=True)
class ParameterRange:
    """The bounds of a parameter, and the probit link that maps the real line into them.

    Subjects are normally distributed on the unbounded probit scale.

    Attributes:
        low: The lower bound.
        high: The upper bound.
        is_log_scale: Whether to interpolate between the bounds geometrically instead of linearly.
    """

    low: float
    high: float
    is_log_scale: bool = False

    def from_fraction(self, fraction: np.ndarray) -> np.ndarray:
        """Interpolate between the bounds.

        Args:
            fraction: Positions in the range, from 0 (`low`) to 1 (`high`).

        Returns:
            The parameter's values.
        """
        if self.is_log_scale:
            return self.low * (self.high / self.low) ** fraction
        return self.low + (self.high - self.low) * fraction

    def to_fraction(self, value: np.ndarray) -> np.ndarray:
        """Invert `from_fraction`.

        Args:
            value: The parameter's values.

        Returns:
            Their positions in the range, from 0 (`low`) to 1 (`high`).
        """
        if self.is_log_scale:
            return (np.log(value) - np.log(self.low)) / (np.log(self.high) - np.log(self.low))
        return (value - self.low) / (self.high - self.low)

    def from_probit(self, probit: np.ndarray) -> np.ndarray:
        """Map the probit scale into the range, through the standard normal CDF.

        Args:
            probit: Values on the probit scale. Infinities map to the bounds.

        Returns:
            The parameter's values.
        """
        return self.from_fraction(ndtr(probit))

    def to_probit(self, value: float) -> float:
        """Invert `from_probit`.

        Args:
            value: A value of the parameter.

        Returns:
            The corresponding value on the probit scale.
        """
        return ndtri(self.to_fraction(np.asarray(value)))


LAPSE_RANGE = ParameterRange(0, 0.9)


@dataclass(frozen=True)
class BehaviourModel:
    """A model of the outcome probabilities in each condition of one data set.

    Every model also has the parameter `lapse`: the fraction of trials on which the subject guesses.

    Attributes:
        specific_ranges: The range of each parameter other than `lapse`.
        predict_without_lapses: The prediction for trials that are not lapses. For accuracy data, it returns
            `(accuracy - chance) / (1 - chance)`, `[points, conditions]`. For circular data, it returns the probability
            of each error bin, `[points, conditions, error bins]`.
    """

    specific_ranges: dict[str, ParameterRange]
    predict_without_lapses: Callable[[ParameterValues], np.ndarray]

    @property
    def parameter_ranges(self) -> dict[str, ParameterRange]:
        """The range of every parameter, in the order of the parameter axis. `lapse` is last."""
        return self.specific_ranges | {"lapse": LAPSE_RANGE}

    def to_parameter_values(self, probit_points: np.ndarray) -> ParameterValues:
        """Map points on the probit scale into the parameters' ranges.

        Args:
            probit_points: Parameter vectors on the probit scale, `[points, parameters]`.

        Returns:
            Each parameter's values, `[points, 1]`.
        """
        return {
            name: parameter_range.from_probit(probit_points[:, [index]])
            for index, (name, parameter_range) in enumerate(self.parameter_ranges.items())
        }

    def compute_probabilities(self, probit_points: np.ndarray, chance: float) -> np.ndarray:
        """Compute the probability of each outcome, including lapses.

        Args:
            probit_points: Parameter vectors on the probit scale, `[points, parameters]`.
            chance: The accuracy of a guess. It is unused for circular data, where a guess is uniform on the circle.

        Returns:
            Probabilities, `[points, conditions, outcomes]`.
        """
        parameters = self.to_parameter_values(probit_points)
        prediction = self.predict_without_lapses(parameters)
        lapse = parameters["lapse"]
        is_circular = prediction.ndim == 3
        if is_circular:
            return (1 - lapse[..., None]) * prediction + lapse[..., None] * ERROR_BIN_WIDTHS / (2 * np.pi)
        accuracy = chance + (1 - chance) * (1 - lapse) * prediction
        accuracy = np.clip(accuracy, MIN_OUTCOME_PROBABILITY, 1 - MIN_OUTCOME_PROBABILITY)
        return np.stack([1 - accuracy, accuracy], axis=-1)


def compute_von_mises_probabilities(concentration: np.ndarray) -> np.ndarray:
    """Discretise zero-mean von Mises distributions on the bins of absolute error.

    Args:
        concentration: Each distribution's concentration, `[...]`. A value of 0 gives the uniform distribution.

    Returns:
        The probability of each bin of `ERROR_BIN_ANGLES`, `[..., error bins]`.
    """
    weights = ERROR_BIN_WIDTHS * np.exp(concentration[..., None] * (np.cos(ERROR_BIN_ANGLES) - 1))
    return weights / weights.sum(axis=-1, keepdims=True)


def build_reference_models(data: TrialData) -> dict[str, BehaviourModel]:
    """Build the standard models of working memory for the conditions in `data`.

    A model has parameters for the set size (`capacity`, `power`) and for the delay (`tau`) only if `data` varies them.

    Args:
        data: The trials that the models will be fitted to.

    Returns:
        The models by name: `von_mises` and `variable_precision` for circular data, and otherwise one of `slots`,
        `exponential` and `slots_and_exponential`.
    """
    default_values = np.ones(len(data.conditions))
    set_sizes = np.asarray(data.conditions.get("set_size", default_values))
    delays = np.asarray(data.conditions.get("delay", default_values))

    capacity_range = {}
    power_range = {}
    tau_range = {}
    name_parts = []
    if "set_size" in data.varied_conditions:
        capacity_range["capacity"] = ParameterRange(0.5, 10, is_log_scale=True)
        power_range["power"] = ParameterRange(0, 3)
        name_parts.append("slots")
    if "delay" in data.varied_conditions:
        tau_range["tau"] = ParameterRange(0.01 * delays.max(), 100 * delays.max(), is_log_scale=True)
        name_parts.append("exponential")

    if not data.is_circular:
        predict_retention = functools.partial(_predict_retention, set_sizes, delays)
        return {"_and_".join(name_parts): BehaviourModel(capacity_range | tau_range, predict_retention)}

    concentration_range = {"concentration": ParameterRange(0.5, 500, is_log_scale=True)}
    precision_ranges = {
        "precision": ParameterRange(0.5, 500, is_log_scale=True),
        "scatter": ParameterRange(0.1, 200, is_log_scale=True),
    }
    return {
        "von_mises": BehaviourModel(
            specific_ranges=concentration_range | power_range | capacity_range | tau_range,
            predict_without_lapses=functools.partial(_predict_von_mises_mixture, set_sizes, delays),
        ),
        "variable_precision": BehaviourModel(
            specific_ranges=precision_ranges | power_range | tau_range,
            predict_without_lapses=functools.partial(_predict_variable_precision, set_sizes, delays),
        ),
    }


def _predict_retention(set_sizes: np.ndarray, delays: np.ndarray, parameters: ParameterValues) -> np.ndarray:
    """Return the probability that an item is stored and retained: `min(capacity / set_size, 1) exp(-delay / tau)`."""
    capacity = parameters.get("capacity", np.inf)
    tau = parameters.get("tau", np.inf)
    return np.minimum(capacity / set_sizes, 1) * np.exp(-delays / tau)


def _predict_von_mises_mixture(set_sizes: np.ndarray, delays: np.ndarray, parameters: ParameterValues) -> np.ndarray:
    """Return the error probabilities of a mixture: von Mises for a retained item, and uniform otherwise.

    The von Mises concentration is `concentration * set_size ** -power`.
    """
    retention = _predict_retention(set_sizes, delays, parameters)[..., None]
    concentration = parameters["concentration"] * set_sizes ** -parameters.get("power", 0.0)
    recall_probabilities = retention * compute_von_mises_probabilities(concentration)
    guess_probabilities = (1 - retention) * ERROR_BIN_WIDTHS / (2 * np.pi)
    return recall_probabilities + guess_probabilities


def _predict_variable_precision(set_sizes: np.ndarray, delays: np.ndarray, parameters: ParameterValues) -> np.ndarray:
    """Return the error probabilities of the variable-precision model (van den Berg et al. 2012).

    The error is von Mises with concentration `k`. Its Fisher information, `k I1(k) / I0(k)`, is gamma distributed with
    scale `scatter` and mean `precision * set_size ** -power / (1 + delay / tau)`. The integral over `k` is approximated
    by a sum over `CONCENTRATIONS`.
    """
    power = parameters.get("power", 0.0)
    tau = parameters.get("tau", np.inf)
    scatter = parameters["scatter"]
    mean_information = parameters["precision"] * set_sizes**-power / (1 + delays / tau)
    gamma_shape = mean_information / scatter

    geometric_midpoints = np.sqrt(CONCENTRATIONS[1:-1] * CONCENTRATIONS[2:])
    concentration_edges = np.append(CONCENTRATIONS[1] / 2, geometric_midpoints)
    information_edges = concentration_edges * i1e(concentration_edges) / i0e(concentration_edges)
    cumulative_weights = gammainc(gamma_shape[..., None], information_edges / scatter[..., None])
    concentration_weights = np.diff(cumulative_weights, prepend=0, append=1)
    return concentration_weights @ compute_von_mises_probabilities(CONCENTRATIONS)
