"""The learned outcomes of cues, and their values under the current drives.

A cue is a vector of F fovea features. In shapes, U is the number of kinds of outcome, each of which has one drive.
"""

from dataclasses import dataclass

import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.settings.motivation import MotivationSettings
from gemjax.settings.outcome_value import worth

DEFAULT_SETTINGS = MotivationSettings()
"""The source of the default values of the fields of `Valuer`, `Predictor` and `Gate`."""


class Cues(struct.PyTreeNode):
    """The learned outcomes of each cue feature. They persist across episodes.

    They are stored as raw outcomes and not as values, so a change of drive or aversion takes effect immediately.

    Attributes:
        leads_to: `[B, F, U + 2]` Each feature's expected outcomes, then its aversive outcome, then its effort.
        experience: `[B, F]` Each feature's amount of training, which rises from 0 towards 1.
        interest: `[B, F]` Each feature's novelty, which falls from 1 towards 0.
        distaste: `[B, U]` The aversive outcome that is associated with each kind of outcome.
    """

    leads_to: Array
    experience: Array
    interest: Array
    distaste: Array

    @classmethod
    def create_initial(cls, batch_size: int, cue_count: int, outcome_count: int) -> "Cues":
        """Return the cues of a naive agent: each is novel, and predicts no outcome.

        Args:
            batch_size: The number of environments.
            cue_count: The number of cue features, F.
            outcome_count: The number of kinds of outcome, U.
        """
        cue_zeros = jnp.zeros((batch_size, cue_count))
        return cls(
            leads_to=jnp.zeros((batch_size, cue_count, outcome_count + 2)),
            experience=cue_zeros,
            interest=cue_zeros + 1,
            distaste=jnp.zeros((batch_size, outcome_count)),
        )

    def weighted(self, power: int) -> "Cues":
        """Return a copy in which `leads_to` is multiplied by `experience ** power`.

        Args:
            power: Use 1 before a mean over environments and -1 after it, to weight that mean by experience.
        """
        weights = jnp.maximum(self.experience, 1e-6)[..., None] ** power
        return self.replace(leads_to=self.leads_to * weights)


@dataclass(frozen=True)
class Valuer:
    """Learns the outcomes of cues, and computes their values under the current drives.

    The fields are the settings of the same names under `agent.motivation`.

    Attributes:
        floor: The lower bound on a drive.
        effort: The discount for effort. A value is divided by 1 plus this times the effort spent.
        curiosity: The additional value of a novel cue.
        habituation: The fraction of its interest that a cue loses each time it is learned from.
        rate: The asymptotic learning rate of a cue's outcomes.
        prior: The confidence, from 0 to 1, that a new cue has no outcome. At 0 the first outcome is learned in full,
            and at 1 it is learned at `rate`.
        aversion_rate: The learning rate of `Cues.distaste`.
    """

    floor: float | Array = DEFAULT_SETTINGS.floor
    effort: float | Array = DEFAULT_SETTINGS.effort
    curiosity: float | Array = DEFAULT_SETTINGS.curiosity
    habituation: float | Array = DEFAULT_SETTINGS.habituation
    rate: float | Array = DEFAULT_SETTINGS.rate
    prior: float | Array = DEFAULT_SETTINGS.prior
    aversion_rate: float | Array = DEFAULT_SETTINGS.aversion_rate

    def relish(self, cues: Cues, outcomes: Array, drives: Array, effort: Array) -> Array:
        """Compute the value of outcomes: their `worth`, minus the learned aversion, which effort does not discount.

        Args:
            cues: The learned state. Only `distaste` is read.
            outcomes: `[B, n, U]` The outcome vectors to value, n in each environment.
            drives: `[B, U]` The current drives.
            effort: `[B, n]` The effort spent on each outcome vector.

        Returns:
            The values `[B, n]`.
        """
        aversion = (outcomes * cues.distaste[:, None]).sum(-1)
        return worth(outcomes, drives[:, None], effort, self.floor, self.effort) - aversion

    def promise(self, cues: Cues, shown: Array | None, drives: Array, effort: Array | None = None) -> Array:
        """Compute the value of cues: that of their expected outcomes, minus the aversive outcome, plus their novelty.

        Args:
            cues: The learned state.
            shown: `[B, n, F]` The cues to value, or None to value each of the F features alone.
            drives: `[B, U]` The current drives.
            effort: `[B, n]` The effort to assume for each cue, or None for its learned effort.

        Returns:
            The values `[B, n]`, or `[B, F]` if `shown` is None.
        """
        predictions = jnp.concatenate([cues.leads_to, cues.interest[..., None]], -1)
        if shown is not None:
            predictions = (shown[..., None] * predictions[:, None]).sum(2)
        predictions = jnp.maximum(predictions, 0)
        outcomes = predictions[..., :-3]
        aversive_outcome = predictions[..., -3]
        learned_effort = predictions[..., -2]
        interest = predictions[..., -1]

        outcome_value = self.relish(cues, outcomes, drives, learned_effort if effort is None else effort)
        return outcome_value - aversive_outcome + self.curiosity * jnp.minimum(interest, 1)

    def expected(self, cues: Cues, cue: Array) -> Array:
        """Predict the outcomes of a cue. The prediction for a compound cue is the sum over its features.

        Args:
            cues: The learned state.
            cue: `[B, F]` The cue.

        Returns:
            The expected outcomes, aversive outcome and effort, as `[B, U + 2]`.
        """
        return (cue[..., None] * cues.leads_to).sum(1)

    def learn(self, cues: Cues, cue: Array, outcomes: Array, effort: Array) -> Cues:
        """Update the outcomes of a cue, and the aversion to the outcomes received, by the Rescorla-Wagner rule.

        If `prior` is 0, a feature's learning rate starts at 1 and falls to `rate`, so its first outcomes are averaged.

        Args:
            cues: The learned state.
            cue: `[B, F]` The cue to learn about. An all-zero row updates no cue in that environment.
            outcomes: `[B, U + 1]` The outcomes that followed, and then the aversive outcome. Zeros mean an omission.
            effort: `[B]` The effort spent on the cue.

        Returns:
            The updated state.
        """
        presence = jnp.minimum(abs(cue), 1)
        experience = cues.experience + self.rate * presence * (1 - cues.experience)
        confidence = self.prior + (1 - self.prior) * experience
        learning_rates = self.rate / jnp.maximum(confidence, jnp.maximum(self.rate, 1e-6))
        targets = jnp.concatenate([outcomes, effort[:, None]], -1)
        prediction_error = targets - self.expected(cues, cue)
        step_sizes = learning_rates * _compute_error_shares(cue)

        appetitive_outcomes = outcomes[:, :-1]
        aversive_outcome = outcomes[:, -1:]
        aversion_error = aversive_outcome - (appetitive_outcomes * cues.distaste).sum(-1, keepdims=True)
        return Cues(
            leads_to=cues.leads_to + step_sizes[..., None] * prediction_error[:, None],
            experience=experience,
            interest=cues.interest * (1 - self.habituation * presence),
            distaste=cues.distaste + self.aversion_rate * _compute_error_shares(appetitive_outcomes) * aversion_error,
        )


def _compute_error_shares(features: Array) -> Array:
    """Return each feature's share of an error, normalised so that many active features cannot overshoot the target."""
    squared_norm = (features**2).sum(-1, keepdims=True)
    return features / jnp.maximum(squared_norm, 1)
