"""One level of prediction templates, and the rules by which it learns from one stream of events.

In this module's shapes, P is the number of templates, W the number of steps in the window, E the number of events,
and I the number of inputs: the events, followed by the causes. docs/explanation/prediction-templates.md has the rules.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gemjax.modules.recurrence import select_by_mask
from gemjax.settings.agents import TemplateSettings

DEFAULT_TEMPLATE_SETTINGS = TemplateSettings()

# Connections
RECENCY_DECAY = 0.5  # the factor on a new input weight for each step further back in the window
MIN_CONNECTION_WEIGHT = 1e-3  # a weight that falls to this value is removed
MAX_CONNECTION_WEIGHT = 2.0
MIN_WEIGHT_SUM = 1e-9  # prevents division by zero for a free template

# Success rates
INITIAL_SUCCESS_RATE = 0.5
MIN_CREDIBLE_SUCCESS_RATE = 0.35  # above this `success`, an event that the template predicts is not surprising
MIN_DOMINANT_SUCCESS_RATE = 0.75  # above this `success`, a winner suppresses the connections of its rivals
MIN_RELIABLE_SUCCESS_RATE = 0.85  # above this `record`, a winner's predicted events are not passed to the next level
MIN_CORRECT_OVERLAP = 0.5  # a prediction is correct if more than this fraction of its output weight occurred

# False alarms
MAX_PARTIAL_ACTIVATION = 0.95  # a wrong prediction raises the threshold only if the activation was below this
FALSE_ALARM_MARGIN = 0.02  # the new threshold exceeds that activation by this much

# Competition
MAX_TIE_BREAK_PENALTY = 0.01  # the fraction by which the last template's score is lowered; the first's is unchanged
SCORE_TOLERANCE = 1e-6  # a rival's score must be higher by more than this

# Recycling
HALF_SATURATION_HITS = 10
HALF_SATURATION_IDLE_STEPS = 100
IDLE_PENALTY = 0.1


class Pool(struct.PyTreeNode):
    """The state of one level of prediction templates.

    In shapes, P is the number of templates, W the number of steps in the window, and I the number of inputs: the E
    events, followed by the causes. A free template is all zeros, and a removed connection has weight 0.

    Attributes:
        recent: The inputs of the last W steps, newest first, `[W, I]`.
        inputs: Each template's weights on the flattened `recent`, `[P, W * I]`.
        outputs: Each template's weights on the events that it predicts, `[P, E]`.
        threshold: The `activation` above which a template fires, `[P]`.
        success: A moving average of the overlap between a template's predictions and the events, `[P]`.
        shots: The number of predictions that a template has made, `[P]`.
        hits: The sum of the overlaps of those predictions, `[P]`.
        idle: The number of steps since a template was recruited or last made a correct prediction, `[P]`.
        beaten: Whether a template has been suppressed since it last won, `[P]`.
        activation: The fraction of a template's input weight that is on active inputs, `[P]`.
        won: Whether a template fires, and shares no active connection with a firing one of higher `score`, `[P]`.
    """

    recent: Array
    inputs: Array
    outputs: Array
    threshold: Array
    success: Array
    shots: Array
    hits: Array
    idle: Array
    beaten: Array
    activation: Array
    won: Array

    @classmethod
    def create_empty(cls, template_count: int, window: int, input_count: int, event_count: int) -> "Pool":
        """Create a pool in which every template is free.

        Args:
            template_count: The number of templates, P.
            window: The number of steps in the window, W.
            input_count: The number of events and causes together, I.
            event_count: The number of events, E.

        Returns:
            A pool of zeros.
        """
        zeros = jnp.zeros(template_count)
        all_false = jnp.zeros(template_count, bool)
        return cls(
            recent=jnp.zeros((window, input_count), bool),
            inputs=jnp.zeros((template_count, window * input_count)),
            outputs=jnp.zeros((template_count, event_count)),
            threshold=zeros,
            success=zeros,
            shots=zeros,
            hits=zeros,
            idle=zeros,
            beaten=all_false,
            activation=zeros,
            won=all_false,
        )

    @property
    def is_firing(self) -> Array:
        """A mask `[P]` of the templates whose `activation` exceeds their `threshold`."""
        return self.activation > self.threshold

    @property
    def record(self) -> Array:
        """Each template's lifetime success rate, by Laplace's rule `(hits + 1) / (shots + 2)`, `[P]`."""
        return (self.hits + 1) / (self.shots + 2)

    @property
    def score(self) -> Array:
        """Each template's score in the competition, `success * activation`, `[P]`. The lower index wins a tie."""
        tie_break_factors = 1 - np.linspace(0, MAX_TIE_BREAK_PENALTY, len(self.success), dtype=np.float32)
        return self.success * self.activation * tie_break_factors

    @property
    def linked(self) -> Array:
        """A mask `[P, W * I]` of each template's connections whose input is active."""
        return (self.inputs > 0) & self.recent.ravel()

    def _compute_event_maxima(self, template_values: Array) -> Array:
        """Return the maximum `[E]` of `template_values` `[P]` over the templates that predict each event."""
        return ((self.outputs > 0) * template_values[:, None]).max(0)

    @property
    def expected(self) -> Array:
        """The expectation of each event, from 0 to 1: the highest `score` of a winner that predicts it, `[E]`."""
        return self._compute_event_maxima(self.won * self.score)

    @property
    def is_dominant(self) -> Array:
        """A mask `[P]` of the winners whose `success` is high enough to suppress their rivals."""
        return self.won & (self.success > MIN_DOMINANT_SUCCESS_RATE)

    @property
    def sure(self) -> Array:
        """A mask `[E]` of the events that are predicted by a dominant template with a reliable `record`."""
        return self._compute_event_maxima(self.is_dominant & (self.record > MIN_RELIABLE_SUCCESS_RATE))


@dataclass(frozen=True)
class Rules:
    """The learning rules of prediction templates, and their constants.

    The fields match the settings `agent.templates`. docs/explanation/prediction-templates.md has the equations.

    Attributes:
        threshold: The firing threshold of a new template, as a fraction of its input weight.
        gain: After a success, the fraction by which an active input weight grows, and the amount added to the output
            weight of an event that occurred.
        loss: After a success, the amount subtracted from the weights of inactive inputs and of absent events.
        suppression: The amount subtracted from an input weight that a template shares with a dominant, correct rival.
        rate: The weight of the latest prediction in a template's moving success rate.
    """

    threshold: float | Array = DEFAULT_TEMPLATE_SETTINGS.threshold
    gain: float | Array = DEFAULT_TEMPLATE_SETTINGS.gain
    loss: float | Array = DEFAULT_TEMPLATE_SETTINGS.loss
    suppression: float | Array = DEFAULT_TEMPLATE_SETTINGS.suppression
    rate: float | Array = DEFAULT_TEMPLATE_SETTINGS.rate

    def step(self, pool: Pool, events: Array, causes: Array) -> Pool:
        """Score the last predictions, recruit a template if an event is surprising, and predict the next step.

        Args:
            pool: The pool after the previous step.
            events: A mask `[E]` of the events of this step.
            causes: A mask `[I - E]` of the other inputs, which are used for prediction but are not predicted.

        Returns:
            The updated pool.
        """
        is_credible = pool.is_firing & (pool.success > MIN_CREDIBLE_SUCCESS_RATE)
        surprise_mask = events & ~pool._compute_event_maxima(is_credible)
        pool = self._update_templates(pool, events, surprise_mask)
        pool = self._recruit_template(pool, surprise_mask)

        step_inputs = jnp.concatenate([events, causes])
        recent = jnp.concatenate([step_inputs[None], pool.recent[:-1]])
        pool = pool.replace(recent=recent, activation=_compute_active_fraction(pool.inputs, recent.ravel()))
        has_better_rival = _find_contested_connections(pool, pool.is_firing).any(-1)
        return pool.replace(won=pool.is_firing & ~has_better_rival)

    def _update_templates(self, pool: Pool, events: Array, surprise_mask: Array) -> Pool:
        """Return the pool with its weights, thresholds and statistics updated for the outcome `events`."""
        overlap = _compute_active_fraction(pool.outputs, events)
        has_fired = pool.is_firing
        is_correct = overlap > MIN_CORRECT_OVERLAP

        # A `beaten` template keeps losing shared connections when it is too weak to fire, until it shares none.
        contested_mask = _find_contested_connections(pool, pool.is_dominant & is_correct)
        suppressed_mask = contested_mask & (has_fired | pool.beaten)[:, None]
        input_change = self._compute_input_change(pool, overlap, surprise_mask)
        inputs = _update_weights(pool.inputs, jnp.where(suppressed_mask, -self.suppression, input_change))

        has_any_hit = has_fired & (overlap > 0)
        outputs = _update_weights(pool.outputs, has_any_hit[:, None] * jnp.where(events, self.gain, -self.loss))

        is_false_alarm = has_fired & (overlap == 0) & (pool.activation < MAX_PARTIAL_ACTIVATION)
        threshold = jnp.where(is_false_alarm, pool.activation + FALSE_ALARM_MARGIN, pool.threshold)
        has_lost_connection = (suppressed_mask & (inputs == 0)).any(-1)
        threshold = jnp.where(has_lost_connection, self.threshold, threshold)

        return pool.replace(
            inputs=inputs,
            outputs=outputs,
            threshold=threshold,
            success=pool.success + self.rate * has_fired * (overlap - pool.success),
            shots=pool.shots + has_fired,
            hits=pool.hits + has_fired * overlap,
            idle=(pool.idle + 1) * ~(has_fired & is_correct),
            beaten=suppressed_mask.any(-1) | (pool.beaten & ~pool.won),
        )

    def _compute_input_change(self, pool: Pool, overlap: Array, surprise_mask: Array) -> Array:
        """Return the change `[P, W * I]` that strengthens a successful template's active inputs and prunes the rest."""
        # A template that would have predicted a surprising event learns even though it did not fire. Otherwise one
        # with many irrelevant inputs would never reach its threshold, and so would never prune them.
        is_near_miss = (pool.outputs * surprise_mask).any(-1)
        near_miss_credit = is_near_miss * jnp.minimum(2 * pool.activation, 1) / (1 + pool.hits)
        credit = overlap * jnp.where(pool.is_firing, 1, near_miss_credit)
        return credit[:, None] * jnp.where(pool.recent.ravel(), self.gain * pool.inputs, -self.loss)

    def _recruit_template(self, pool: Pool, surprise_mask: Array) -> Pool:
        """Return the pool with its least useful template connected from the recent inputs to the surprising events."""
        is_in_use = pool.inputs.any(-1) & pool.outputs.any(-1)
        usefulness = is_in_use * _compute_usefulness(pool)  # 0 for a free template, so that one is taken first
        is_least_useful = jnp.arange(len(is_in_use)) == jnp.argmin(usefulness)
        recruit_mask = is_least_useful & surprise_mask.any() & pool.recent.any()

        templates = pool.replace(recent=None)  # `recent` is the only field without the leading axis P
        free_templates = jax.tree.map(jnp.zeros_like, templates)
        recency_weights = RECENCY_DECAY ** jnp.arange(len(pool.recent))[:, None]
        new_template = free_templates.replace(
            inputs=(pool.recent * recency_weights).ravel(),
            outputs=1.0 * surprise_mask,
            threshold=jnp.asarray(self.threshold, float),
            success=jnp.asarray(INITIAL_SUCCESS_RATE, float),
        )
        templates = select_by_mask(is_in_use, templates, free_templates)
        templates = select_by_mask(recruit_mask, new_template, templates)
        return templates.replace(recent=pool.recent)


def _compute_active_fraction(weights: Array, active_mask: Array) -> Array:
    """Return the fraction `[P]` of each template's `weights` that is on the entries in `active_mask`."""
    return (weights * active_mask).sum(-1) / jnp.maximum(weights.sum(-1), MIN_WEIGHT_SUM)


def _compute_usefulness(pool: Pool) -> Array:
    """Return a positive score `[P]` that rises with `record` and `hits`, and falls slightly with `idle`."""
    hit_bonus = pool.hits / (pool.hits + HALF_SATURATION_HITS)
    idle_penalty = IDLE_PENALTY * pool.idle / (pool.idle + HALF_SATURATION_IDLE_STEPS)
    return 1 + pool.record + hit_bonus - idle_penalty


def _find_contested_connections(pool: Pool, rival_mask: Array) -> Array:
    """Return a mask `[P, W * I]` of the active connections shared with a higher-scoring template in `rival_mask`."""
    active_mask = pool.linked
    score = pool.score[:, None]
    # Taking the best score on each input avoids comparing all pairs of templates.
    best_rival_score = (active_mask * rival_mask[:, None] * score).max(0)
    return active_mask & (best_rival_score > score + SCORE_TOLERANCE)


def _update_weights(weights: Array, change: Array) -> Array:
    """Return `weights + change`, capped. A weight that falls to the minimum is set to 0, and never grows again."""
    new_weights = jnp.minimum(weights + change, MAX_CONNECTION_WEIGHT)
    is_connected = (weights > 0) & (new_weights > MIN_CONNECTION_WEIGHT)
    return new_weights * is_connected
