"""The acetylcholine and dopamine signals, and the predictor of when a reward is due."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.agents.gem.faculties.motivation.values import DEFAULT_SETTINGS
from gemjax.memory.timeline import Timeline

ONSET_TIMELINE = Timeline(cells=16, order=2, tau_min=1.0, tau_max=32.0)
"""The timeline that measures the time since the last onset, up to 32 steps."""


def compute_acetylcholine(is_onset: Array, has_outcome: Array, has_gated_goal: Array, damping: float | Array) -> Array:
    """Return the acetylcholine signal `[B]`, which is 1 at an outcome or at a cue's onset, and otherwise 0.

    Args:
        is_onset: `[B]` Whether a cue appears on this step.
        has_outcome: `[B]` Whether an outcome is received on this step.
        has_gated_goal: `[B]` Whether the agent is pursuing a goal that passed the gate.
        damping: The fraction by which such a goal reduces the response to an onset.
    """
    onset_response = is_onset * (1 - damping * has_gated_goal)
    return jnp.where(has_outcome, 1, onset_response)


def compute_dopamine(
    has_outcome: Array, outcome_value: Array, acetylcholine: Array, cue_value: Array, reward_prediction: Array
) -> Array:
    """Return the dopamine signal `[B]`, which is a reward prediction error.

    Args:
        has_outcome: `[B]` Whether an outcome is received on this step.
        outcome_value: `[B]` The value of that outcome. It is the burst on a step with an outcome.
        acetylcholine: `[B]` The acetylcholine signal.
        cue_value: `[B]` The value of the cue in view. Times `acetylcholine`, it is the burst on any other step.
        reward_prediction: `[B]` The value that is predicted for this step. It is subtracted from the burst.
    """
    burst = jnp.where(has_outcome, outcome_value, acetylcholine * cue_value)
    return burst - reward_prediction


class WaitState(struct.PyTreeNode):
    """The state of a `Predictor` while the agent waits for a reward.

    Attributes:
        onset_timeline: `[B, order + 1, 1, L]` The state of `ONSET_TIMELINE`, which records only the last onset.
        situation_step_counts: `[B, situations]` The steps spent in each situation since the goal was engaged.
    """

    onset_timeline: Array
    situation_step_counts: Array


@dataclass(frozen=True)
class Predictor:
    """Learns the probability that a reward arrives in each situation, given that it arrives at all.

    A situation is a combination of whether the agent is at a site, its last action, and the most active time cell
    since the last onset. The predictor learns only the timing of a reward. The cue's value gives its size.

    Attributes:
        actions: The number of actions.
        action: Whether a situation includes the last action.
        timeline: Whether a situation includes the time since the last onset.
        rate: The learning rate, applied once for each reward.
    """

    actions: int
    action: bool = DEFAULT_SETTINGS.predictor.action
    timeline: bool = DEFAULT_SETTINGS.predictor.timeline
    rate: float | Array = DEFAULT_SETTINGS.predictor.rate

    @property
    def situation_shape(self) -> tuple[int, int, int]:
        """The number of values of each component of a situation: the site flag, the action and the time bin."""
        action_count = self.actions if self.action else 1
        time_bin_count = ONSET_TIMELINE.cells + 1 if self.timeline else 1
        return 2, action_count, time_bin_count

    def create_wait_state(self, batch_size: int) -> WaitState:
        """Return the all-zero state of the start of an episode.

        Args:
            batch_size: The number of environments.
        """
        return WaitState(
            onset_timeline=ONSET_TIMELINE.empty((batch_size, 1)),
            situation_step_counts=jnp.zeros((batch_size, math.prod(self.situation_shape))),
        )

    def step(
        self, wait: WaitState, onset: Array, site: Array, action: Array, waiting: Array
    ) -> tuple[WaitState, Array]:
        """Advance the time since the last onset, and identify the current situation.

        Args:
            wait: The state before this step.
            onset: `[B]` Whether an onset occurs on this step. It restarts the timeline.
            site: `[B]` Whether the agent is at a site.
            action: `[B, A]` The last action, one-hot.
            waiting: `[B]` Whether a goal is engaged. Where it is false, the step counts are cleared.

        Returns:
            The state after this step, and the current situation `[B, situations]`, one-hot.
        """
        # `onset` is both the event and the reset mask, so the timeline holds only the last onset.
        onset_timeline = ONSET_TIMELINE.step(wait.onset_timeline, onset[:, None], onset)
        time_cells = ONSET_TIMELINE.time_cells(onset_timeline)[:, 0] * ONSET_TIMELINE.tau
        time_bin = time_cells.any(-1) * (1 + jnp.argmax(time_cells, -1))  # Bin 0 means that no cell is active.

        # Clipping maps a disabled component, whose size is 1, to index 0.
        components = (jnp.int32(site), jnp.argmax(action, -1), time_bin)
        situation_index = jnp.ravel_multi_index(components, self.situation_shape, mode="clip")
        situation = jax.nn.one_hot(situation_index, wait.situation_step_counts.shape[1])
        step_counts = (wait.situation_step_counts + situation) * waiting[:, None]
        return WaitState(onset_timeline=onset_timeline, situation_step_counts=step_counts), situation

    def learn(self, due: Array, wait: WaitState, situation: Array, rewarded: Array) -> Array:
        """Update the table of reward probabilities wherever a wait has ended in a reward.

        The probability rises for the current situation, and falls for the other situations of the wait. An omitted
        reward does not change the table: `Valuer.learn` lowers the cue's value instead.

        Args:
            due: `[B, situations]` The probability that a reward arrives on a step in each situation.
            wait: The state that `step` returned.
            situation: `[B, situations]` The current situation, one-hot.
            rewarded: `[B]` Whether the wait ends in a reward on this step.

        Returns:
            The updated table `[B, situations]`.
        """
        step_counts = wait.situation_step_counts
        mean_error = (situation - step_counts * due) / jnp.maximum(step_counts, 1)
        return due + self.rate * rewarded[:, None] * mean_error
