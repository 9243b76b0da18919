"""Hierarchical fitting of one model to many subjects, whose parameters come from one normal population.

Each subject's likelihood is integrated over the population by importance sampling on quasi-random points. With the
points fixed, the marginal likelihood is a smooth function of the population, and L-BFGS maximises it. The points are
then resampled around the new estimate, for a fixed number of rounds.

A `population` is a vector `[2 * parameters]`: the means on the probit scale, then the log standard deviations.
"""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import chdtri, logsumexp, ndtri, softmax, stdtrit
from scipy.stats import qmc

from gemjax.fitting.data import ERROR_BIN_WIDTHS, TrialData
from gemjax.fitting.models import BehaviourModel

MAX_PROBIT_MEAN = 3.0  # in absolute value
MIN_DEVIATION = 0.1  # the importance samples cannot resolve a narrower population
MAX_DEVIATION = 1.5
INITIAL_DEVIATION_MARGIN = 0.3  # added to the deviation of the subjects' posterior means, to initialise L-BFGS

WIDE_PROPOSAL_DEVIATION = 1.3  # of the proposal component that covers each parameter's whole range
LOG2_SAMPLES_BY_ROUND = (9, 9, 11)  # for each of the proposal's four components
CHUNK_SIZE = 512  # points per evaluation of a model, to limit memory
MAX_LOG_RATIO = 300  # log weights and log-likelihoods are clipped to this far below their maximum, against underflow
PROBABILITY_EPSILON = 1e-12  # keeps log-probabilities finite

BRACKET_STEPS = 0.1 * 2.0 ** np.arange(7)  # on the probit scale, in the search for an interval's bound
BOUND_TOLERANCE = 0.005


@dataclass(frozen=True)
class PopulationEstimate:
    """The fit of one model to all subjects.

    Attributes:
        parameters: For each parameter, the population's `mean`, with the `low` and `high` ends of its 95%
            profile-likelihood interval. All three are mapped from the probit scale into the parameter's range.
        subject_parameters: For each parameter, the subjects' posterior means, mapped in the same way, `[subjects]`.
        held_out_log_likelihood: The cross-validated log-likelihood, summed over each subject's trials, `[subjects]`.
            For angular errors, it is the log of a density per radian.
        expected_counts: The outcome counts that `subject_parameters` predict, `[subjects, conditions, outcomes]`.
    """

    parameters: dict[str, dict[str, float]]
    subject_parameters: dict[str, np.ndarray]
    held_out_log_likelihood: np.ndarray
    expected_counts: np.ndarray


@dataclass(frozen=True)
class ImportanceSamples:
    """Quasi-random parameter vectors from a proposal distribution.

    Attributes:
        probit_points: The vectors on the probit scale, `[points, parameters]`.
        log_proposal_density: The proposal's log density at each point, up to a constant, `[points]`.
    """

    probit_points: np.ndarray
    log_proposal_density: np.ndarray

    @classmethod
    def from_population(cls, population: np.ndarray, log2_sample_count: int) -> Self:
        """Sample an equal mixture of four normal distributions.

        One component is centred on 0 and covers the whole range. The other three are centred on the population's mean,
        and are wider than the population by increasing margins.

        Args:
            population: The current estimate, `[2 * parameters]`.
            log2_sample_count: The base-2 logarithm of the number of points from each component.

        Returns:
            The points of all components.
        """
        mean, deviation = _unpack_population(population)
        parameter_count = len(mean)
        wide_deviation = np.full(parameter_count, WIDE_PROPOSAL_DEVIATION)
        centres = np.stack([np.zeros(parameter_count), mean, mean, mean])[:, None]
        scales = np.stack([wide_deviation, 1.1 * deviation, deviation + 0.15, deviation + 0.5])[:, None]

        uniform_points = qmc.Sobol(parameter_count, rng=0).random_base2(log2_sample_count + 2)
        standard_points = ndtri(uniform_points).reshape(len(centres), -1, parameter_count)
        probit_points = (centres + scales * standard_points).reshape(-1, parameter_count)

        z_scores = (probit_points - centres) / scales
        component_log_densities = (-0.5 * z_scores**2 - np.log(scales)).sum(axis=-1)
        return cls(probit_points, logsumexp(component_log_densities, axis=0))

    def compute_log_weights(self, population: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the unnormalised log importance weights of the points.

        Args:
            population: The target distribution, `[2 * parameters]`.

        Returns:
            The log weights, `[points]`, and their gradients with respect to `population`, `[points, 2 * parameters]`.
        """
        mean, deviation = _unpack_population(population)
        z_scores = (self.probit_points - mean) / deviation
        log_weights = -0.5 * np.einsum("gd,gd->g", z_scores, z_scores) - self.log_proposal_density
        return log_weights, np.hstack([z_scores / deviation, z_scores**2])


@dataclass(frozen=True)
class MarginalLikelihood:
    """The likelihood of a population, with each subject's parameters integrated out.

    Attributes:
        samples: The points to integrate over.
        log_likelihood: The log-likelihood of each subject's trials at each point, `[subjects, points]`.
    """

    samples: ImportanceSamples
    log_likelihood: np.ndarray

    @property
    def subject_count(self) -> int:
        """The number of subjects."""
        return len(self.log_likelihood)

    @functools.cached_property
    def relative_likelihood(self) -> np.ndarray:
        """The likelihood divided by each subject's maximum, `[subjects, points]`."""
        log_ratios = self.log_likelihood - self.log_likelihood.max(axis=1, keepdims=True)
        return np.exp(np.maximum(log_ratios, -MAX_LOG_RATIO))

    def compute_loss_and_gradient(self, population: np.ndarray) -> tuple[float, np.ndarray]:
        """Compute the negative log marginal likelihood, up to a constant.

        Args:
            population: The population to evaluate, `[2 * parameters]`.

        Returns:
            The loss, and its gradient with respect to `population`.
        """
        log_weights, log_weight_gradients = self.samples.compute_log_weights(population)
        weights = softmax(np.maximum(log_weights, log_weights.max() - MAX_LOG_RATIO))
        marginals = self.relative_likelihood @ weights
        loss = -np.log(marginals).sum()
        # The loss's derivative with respect to a log weight is the point's prior weight minus its posterior weight,
        # summed over subjects.
        loss_derivatives = weights * (self.subject_count - (1 / marginals) @ self.relative_likelihood)
        return loss, loss_derivatives @ log_weight_gradients

    def minimise_loss(
        self, initial_population: np.ndarray, fixed_mean: tuple[int, float] | None = None
    ) -> tuple[np.ndarray, float]:
        """Find the maximum-likelihood population with L-BFGS.

        Args:
            initial_population: The starting point, `[2 * parameters]`. It is clipped to the bounds.
            fixed_mean: A parameter's index and a value at which to fix its mean, for a profile likelihood.

        Returns:
            The population and its loss.
        """
        # The deviation between subjects is not identifiable from one subject.
        max_deviation = MAX_DEVIATION if self.subject_count > 1 else MIN_DEVIATION
        mean_bounds = (-MAX_PROBIT_MEAN, MAX_PROBIT_MEAN)
        log_deviation_bounds = np.log([MIN_DEVIATION, max_deviation])
        parameter_count = len(initial_population) // 2
        bounds = np.repeat([mean_bounds, log_deviation_bounds], parameter_count, axis=0)
        if fixed_mean is not None:
            index, value = fixed_mean
            bounds[index] = value
        result = minimize(
            self.compute_loss_and_gradient,
            initial_population.clip(*bounds.T),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            tol=1e-6,
        )
        return result.x, result.fun

    def find_interval_bound(self, best_population: np.ndarray, index: int, direction: int) -> float:
        """Find one end of the 95% profile-likelihood interval of a parameter's mean.

        The critical value comes from Student's t distribution, which widens the interval when there are few subjects.
        With one subject, it comes from the chi-squared distribution.

        Args:
            best_population: The maximum-likelihood population, `[2 * parameters]`.
            index: The parameter's index.
            direction: -1 for the lower end, or 1 for the upper end.

        Returns:
            The end on the probit scale, or a signed infinity if it is not within `MAX_PROBIT_MEAN` of 0.
        """
        critical_value = stdtrit(self.subject_count - 1, 0.975) ** 2 if self.subject_count > 1 else chdtri(1, 0.05)
        best_loss, _ = self.compute_loss_and_gradient(best_population)
        loss_threshold = best_loss + critical_value / 2
        # The last population found inside the interval. Each minimisation starts from it.
        inner_population = best_population

        @functools.cache
        def compute_excess_loss(mean: float) -> float:
            nonlocal inner_population
            population, loss = self.minimise_loss(inner_population, fixed_mean=(index, mean))
            if loss < loss_threshold:
                inner_population = population
            return loss - loss_threshold

        for step in BRACKET_STEPS:
            inner_mean = float(inner_population[index])
            outer_mean = float(np.clip(inner_mean + direction * step, -MAX_PROBIT_MEAN, MAX_PROBIT_MEAN))
            if compute_excess_loss(inner_mean) < 0 <= compute_excess_loss(outer_mean):
                return brentq(compute_excess_loss, inner_mean, outer_mean, xtol=BOUND_TOLERANCE)
        return direction * np.inf

    def compute_log_posterior(self, population: np.ndarray) -> np.ndarray:
        """Compute each subject's posterior distribution over the points.

        Args:
            population: The prior, `[2 * parameters]`.

        Returns:
            Normalised log-probabilities, `[subjects, points]`.
        """
        log_weights, _ = self.samples.compute_log_weights(population)
        log_joint = self.log_likelihood + log_weights
        return log_joint - logsumexp(log_joint, axis=1, keepdims=True)

    def compute_posterior_means(self, population: np.ndarray) -> np.ndarray:
        """Compute each subject's posterior mean.

        Args:
            population: The prior, `[2 * parameters]`.

        Returns:
            The means on the probit scale, `[subjects, parameters]`.
        """
        return np.exp(self.compute_log_posterior(population)) @ self.samples.probit_points


def estimate_population(model: BehaviourModel, data: TrialData, chance: float) -> PopulationEstimate:
    """Fit `model` to all subjects, and cross-validate it.

    Args:
        model: A model that was built for the conditions of `data`.
        data: The subjects' trials.
        chance: The accuracy of a guess. It is unused for circular data.

    Returns:
        The population's and the subjects' parameters, with their held-out likelihood and predicted counts.
    """
    counts = data.counts
    population = np.zeros(2 * len(model.parameter_ranges))
    for round_number, log2_sample_count in enumerate(LOG2_SAMPLES_BY_ROUND, start=1):
        samples = ImportanceSamples.from_population(population, log2_sample_count)
        # Cross-validation uses only the last round's samples, so earlier rounds treat all trials as one fold.
        is_last_round = round_number == len(LOG2_SAMPLES_BY_ROUND)
        counts_by_fold = data.counts_by_fold if is_last_round else counts[None]
        fold_log_likelihoods = _compute_log_likelihood(model, samples, counts_by_fold, chance)
        likelihood = MarginalLikelihood(samples, fold_log_likelihoods.sum(axis=0))

        subject_means = likelihood.compute_posterior_means(population)
        initial_deviation = subject_means.std(axis=0) + INITIAL_DEVIATION_MARGIN
        initial_population = np.append(subject_means.mean(axis=0), np.log(initial_deviation))
        population, _ = likelihood.minimise_loss(initial_population)

    subject_means = likelihood.compute_posterior_means(population)
    subject_values = model.to_parameter_values(subject_means)
    return PopulationEstimate(
        parameters=_compute_intervals(model, likelihood, population),
        subject_parameters={name: values[:, 0] for name, values in subject_values.items()},
        held_out_log_likelihood=_cross_validate(data, likelihood, fold_log_likelihoods, population),
        expected_counts=model.compute_probabilities(subject_means, chance) * counts.sum(axis=-1, keepdims=True),
    )


def _unpack_population(population: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and the standard deviations, each `[parameters]`."""
    parameter_count = len(population) // 2
    return population[:parameter_count], np.exp(population[parameter_count:])


def _compute_log_likelihood(
    model: BehaviourModel, samples: ImportanceSamples, counts: np.ndarray, chance: float
) -> np.ndarray:
    """Return the log-likelihood `[..., points]` of `counts` `[..., conditions, outcomes]`."""
    *batch_shape, condition_count, outcome_count = counts.shape
    flat_counts = counts.reshape(-1, condition_count * outcome_count)
    chunk_count = len(samples.probit_points) // CHUNK_SIZE
    log_likelihoods = []
    for chunk in np.split(samples.probit_points, chunk_count):
        probabilities = model.compute_probabilities(chunk, chance).reshape(CHUNK_SIZE, -1)
        log_likelihoods.append(flat_counts @ np.log(probabilities + PROBABILITY_EPSILON).T)
    return np.hstack(log_likelihoods).reshape(*batch_shape, -1)


def _cross_validate(
    data: TrialData, likelihood: MarginalLikelihood, fold_log_likelihoods: np.ndarray, population: np.ndarray
) -> np.ndarray:
    """Return each subject's held-out log-likelihood, from `fold_log_likelihoods` `[folds, subjects, points]`.

    The population and the subjects' posteriors are both refitted without the fold that they predict.
    """
    if data.is_circular:
        # This term converts the probabilities of error bins to densities per radian.
        held_out_total = -data.counts.sum(axis=1) @ np.log(ERROR_BIN_WIDTHS)
    else:
        held_out_total = np.zeros(likelihood.subject_count)
    for fold_log_likelihood in fold_log_likelihoods:
        training_likelihood = MarginalLikelihood(likelihood.samples, likelihood.log_likelihood - fold_log_likelihood)
        training_population, _ = training_likelihood.minimise_loss(population)
        log_posterior = training_likelihood.compute_log_posterior(training_population)
        held_out_total += logsumexp(log_posterior + fold_log_likelihood, axis=1)
    return held_out_total


def _compute_intervals(
    model: BehaviourModel, likelihood: MarginalLikelihood, population: np.ndarray
) -> dict[str, dict[str, float]]:
    """Return each parameter's population `mean`, `low` and `high`, mapped into its range."""
    intervals = {}
    for index, (name, parameter_range) in enumerate(model.parameter_ranges.items()):
        probit_low = likelihood.find_interval_bound(population, index, direction=-1)
        probit_high = likelihood.find_interval_bound(population, index, direction=1)
        probits = np.array([population[index], probit_low, probit_high])
        mean, low, high = parameter_range.from_probit(probits).tolist()
        intervals[name] = {"mean": mean, "low": low, "high": high}
    return intervals
