"""The choice maze: a ring of arms around a hub, each with a cue at its entrance and an outcome at its end.

In shapes, `U` is the number of outcomes, and `arms` is `2 * U + 1`.
"""

from typing import NamedTuple, override

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from gemjax.runtime.types import PRNGKey, SettingValue
from gemjax.settings.outcome_value import worth
from gemjax.settings.task_spec import CHOICE_ENTRY_SCALES
from gemjax.settings.tasks import MazeSettings
from gemjax.tasks.base import BaseEnvironment, Labels, Observation, Params, StepResult, create_dict_space

FORWARD, LEFT, RIGHT, CONSUME, NO_ACTION = range(5)
ARM_KINDS = ("good", "small", "long", "steep", "risky", "empty", "novel")
BAITED_KIND_COUNT = ARM_KINDS.index("empty")
"""The number of arm kinds that give an outcome. They come first in `ARM_KINDS`."""
VALUE_TOLERANCE = 1e-6
"""An arm whose value is within this distance of the highest counts as a correct choice."""


class ArmProperties(NamedTuple):
    """The properties of one arm, or of an array of arms.

    Attributes:
        outcomes: `[..., U]`. The magnitude of each outcome at the end of the arm.
        length: `[...]`. The number of steps from the hub to the end.
        step_effort: `[...]`. The effort of one step forward.
        bait_probability: `[...]`. The probability that the arm is baited, before the factor `task.baited`.
    """

    outcomes: Array
    length: Array
    step_effort: Array
    bait_probability: Array


@struct.dataclass
class MazeState(environment.EnvState):
    """The state of a `ChoiceMaze` episode.

    Attributes:
        cues: `[arms]`. The cue index of each arm, in order around the ring.
        is_baited: `[arms]`. Whether each arm is baited in this episode.
        drive_index: The outcome whose drive is active.
        arm_index: The arm that the agent is facing or is in.
        depth: The number of steps from the hub.
        effort: The effort of the last step.
        accumulated_effort: The effort since the agent entered the arm.
        is_receiving_outcome: Whether the outcome is delivered on this step, which is the episode's last.
        has_chosen: Whether the agent has tried to consume at the end of an arm. Only its first attempt is scored.
    """

    cues: Array
    is_baited: Array
    drive_index: Array
    arm_index: Array
    depth: Array
    effort: Array
    accumulated_effort: Array
    is_receiving_outcome: Array
    has_chosen: Array


class ChoiceMaze(BaseEnvironment):
    """A maze in which the agent chooses the arm with the highest value under its current drive.

    Each outcome has two arms of different kinds, and one more arm is empty. Cue `BAITED_KIND_COUNT * outcome + kind`
    marks an arm of that kind with that outcome in every episode. The last two cues mark the empty and the novel arm.

    The maze starts after `task.pairings` steps of devaluation, in which actions have no effect and the agent is given
    the outcome of its active drive together with sickness.

    Attributes:
        outcome_count: The number of outcomes, `U`.
        arm_count: The number of arms.
        cue_kinds: `[cues]`. Each cue's index into `ARM_KINDS`.
        cue_outcomes: `[cues, U]`. Each cue's outcome, one-hot. The rows of the last two cues are zeros.
    """

    settings: MazeSettings

    name = "ChoiceMaze-gemjax"
    action_names = ("forward", "left", "right", "consume", "none")
    episode_labels = ("offer", "kinds", "wanted_arms")

    @override
    def __init__(self, **options: SettingValue) -> None:
        super().__init__(**options)
        self.outcome_count = self.settings.outcomes
        self.arm_count = 2 * self.outcome_count + 1
        baited_kinds = list(range(BAITED_KIND_COUNT)) * self.outcome_count
        self.cue_kinds = np.array([*baited_kinds, ARM_KINDS.index("empty"), ARM_KINDS.index("novel")], np.int32)
        outcome_indices = np.arange(len(self.cue_kinds)) // BAITED_KIND_COUNT
        self.cue_outcomes = np.float32(outcome_indices[:, None] == np.arange(self.outcome_count))

    @override
    def observation_space(self, params: Params = None) -> spaces.Dict:
        sizes = {
            "fovea": len(self.cue_kinds),
            "drives": self.outcome_count,
            "outcomes": self.outcome_count + 1,
            "choice": 2,
            "effort": 1,
            "periphery": 1,
            "site": 1,
        }
        return create_dict_space(sizes, low=0)

    def get_arm_properties(self, cues: Array, params: Params) -> ArmProperties:
        """Return the properties of the arms that have the given cues.

        Args:
            cues: `[...]`. Cue indices.
            params: The task's traced settings.
        """
        kinds = jnp.asarray(self.cue_kinds)[cues]
        magnitude = jnp.where(kinds == ARM_KINDS.index("small"), params.small, 1)
        return ArmProperties(
            outcomes=magnitude[..., None] * jnp.asarray(self.cue_outcomes)[cues],
            length=jnp.where(kinds == ARM_KINDS.index("long"), params.long, params.length),
            step_effort=jnp.where(kinds == ARM_KINDS.index("steep"), params.steep, 1),
            bait_probability=jnp.where(kinds == ARM_KINDS.index("risky"), params.risky, 1),
        )

    def compute_arm_values(self, state: MazeState, params: Params) -> Array:
        """Compute the expected reward of walking straight to the end of each arm and consuming.

        Args:
            state: The environment's state.
            params: The task's traced settings.

        Returns:
            The values `[arms]` under the active drive. They leave out the factor `task.baited`, which all arms share.
        """
        arms = self.get_arm_properties(state.cues, params)
        total_effort = arms.length * arms.step_effort + 1  # The step that consumes has an effort of 1.
        return arms.bait_probability * self._compute_outcome_value(arms.outcomes, total_effort, state, params)

    @override
    def reset_env(self, key: PRNGKey, params: Params) -> tuple[Observation, MazeState]:
        # One row each for the drive and the novel cue, the arms' kinds, the arms' order, and the baits.
        noise = jax.random.uniform(key, (4, self.arm_count))
        drive_noise, novelty_noise = noise[0, :2]

        # The offset is from 1 to BAITED_KIND_COUNT - 1, so the two arms of an outcome differ in kind.
        first_kinds = jnp.int32(noise[1, : self.outcome_count] * BAITED_KIND_COUNT)
        offset_noise = noise[1, self.outcome_count : -1]
        second_kinds = (first_kinds + 1 + jnp.int32(offset_noise * (BAITED_KIND_COUNT - 1))) % BAITED_KIND_COUNT
        baited_cues = jnp.stack([first_kinds, second_kinds]) + BAITED_KIND_COUNT * np.arange(self.outcome_count)
        empty_arm_cue = BAITED_KIND_COUNT * self.outcome_count + (novelty_noise < params.novel)
        cues = jnp.append(baited_cues, empty_arm_cue)[jnp.argsort(noise[2])]

        state = MazeState(
            time=jnp.int32(0),
            cues=cues,
            is_baited=noise[3] < params.baited * self.get_arm_properties(cues, params).bait_probability,
            drive_index=jnp.int32(drive_noise * self.outcome_count),
            arm_index=jnp.int32(0),
            depth=jnp.int32(0),
            effort=jnp.zeros(()),
            accumulated_effort=jnp.zeros(()),
            is_receiving_outcome=jnp.bool(False),
            has_chosen=jnp.bool(False),
        )
        return self.observe(key, state, None, params), state

    @override
    def step_env(
        self, key: PRNGKey, state: MazeState, action: Array, params: Params
    ) -> StepResult[Observation, MazeState]:
        arm = self.get_arm_properties(state.cues[state.arm_index], params)
        is_devaluation = state.time < params.pairings
        action = jnp.where(state.is_receiving_outcome | is_devaluation, NO_ACTION, action)
        turn = jnp.int32(action == RIGHT) - (action == LEFT)
        is_at_end = state.depth == arm.length
        is_advancing = (action == FORWARD) & (state.depth < arm.length)
        is_consuming = (action == CONSUME) & is_at_end

        depth = (state.depth + is_advancing) * (turn == 0)  # A turn returns the agent to the hub.
        effort = jnp.float32(jnp.where(is_advancing, arm.step_effort, depth > 0))
        accumulated_effort = (state.accumulated_effort + effort) * (depth > 0)
        is_rewarded = is_consuming & state.is_baited[state.arm_index] & arm.outcomes.any()
        next_state = state.replace(
            time=state.time + 1,
            arm_index=(state.arm_index + turn) % self.arm_count,
            depth=depth,
            effort=effort,
            accumulated_effort=accumulated_effort,
            is_receiving_outcome=is_rewarded,
            has_chosen=state.has_chosen | is_consuming,
        )

        reward = is_rewarded * self._compute_outcome_value(arm.outcomes, accumulated_effort, state, params)
        is_done = state.is_receiving_outcome | (next_state.time >= params.pairings + params.steps)
        arm_values = self.compute_arm_values(state, params)
        is_best_arm = arm_values[state.arm_index] >= arm_values.max() - VALUE_TOLERANCE
        info = {
            "trial_end": (is_consuming | is_done) & ~state.has_chosen,
            "correct": is_consuming & is_best_arm,
            "tries": is_consuming,
            **self._get_labels(state),
            "at_end": is_at_end,
        }
        return self.observe(key, next_state, action, params), next_state, reward, is_done, info

    @override
    def observe(self, key: PRNGKey, state: MazeState, action: Array | None, params: Params) -> Observation:
        cue = state.cues[state.arm_index]
        arm = self.get_arm_properties(cue, params)
        is_devaluation = state.time < params.pairings
        drives = jax.nn.one_hot(state.drive_index, self.outcome_count)
        remaining_steps = jnp.minimum(params.steps, params.pairings + params.steps - state.time)
        # The last element of the sense `outcomes` is the aversive outcome.
        devaluation_outcomes = jnp.append(drives, params.sickness)
        maze_outcomes = jnp.append(state.is_receiving_outcome * arm.outcomes, 0)
        return {
            "fovea": jax.nn.one_hot(cue, len(self.cue_kinds)) * ~is_devaluation,
            "periphery": jnp.float32(state.depth > 0)[None],
            "site": jnp.float32(state.depth == arm.length)[None],
            "choice": jnp.stack([self.arm_count, remaining_steps]) / CHOICE_ENTRY_SCALES,
            "drives": drives,
            "outcomes": jnp.where(is_devaluation, devaluation_outcomes, maze_outcomes),
            "effort": state.effort[None],
        }

    def _compute_outcome_value(self, outcomes: Array, effort: Array, state: MazeState, params: Params) -> Array:
        """Return the value `[...]` of `outcomes` `[..., U]` under the active drive, less any devaluation."""
        drives = jax.nn.one_hot(state.drive_index, self.outcome_count)
        sickness_penalty = (params.pairings > 0) * params.sickness * (outcomes * drives).sum(-1)
        return worth(outcomes, drives, effort) - sickness_penalty

    def _get_labels(self, state: MazeState) -> Labels:
        """Return the labels that describe the arms and the agent's position."""
        kinds = jnp.asarray(self.cue_kinds)[state.cues]
        matches_drive_mask = jnp.asarray(self.cue_outcomes)[state.cues, state.drive_index] > 0
        return {
            "kind": kinds[state.arm_index],
            "wanted": matches_drive_mask[state.arm_index],
            "offer": (matches_drive_mask[:, None] * jax.nn.one_hot(kinds, BAITED_KIND_COUNT)).any(0),
            "kinds": kinds,
            "wanted_arms": matches_drive_mask,
            "arm": state.arm_index,
            "depth": state.depth,
        }


def select_ideal_action(env: ChoiceMaze, state: MazeState, params: Params) -> Array:
    """Select the action of a scripted player that reads the best arm from the state.

    Args:
        env: The maze.
        state: The environment's state.
        params: The task's traced settings.

    Returns:
        `LEFT` until the agent faces the best arm, `FORWARD` until it reaches the end, and then `CONSUME`.
    """
    is_at_end = state.depth == env.get_arm_properties(state.cues[state.arm_index], params).length
    best_arm_index = jnp.argmax(env.compute_arm_values(state, params))
    action_in_best_arm = jnp.where(is_at_end, CONSUME, FORWARD)
    return jnp.where(state.arm_index != best_arm_index, LEFT, action_in_best_arm)
