"""A scripted player for every variant of match-to-sample."""

from typing import Self

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gemjax.tasks.base import Observation
from gemjax.tasks.dms.env import DMS, DMSAction

MATCH_TOLERANCE = 1e-4
"""Two values of an attribute match if their squared distance is below this."""

TARGET_DISTANCE_PENALTY = 1000
"""Added to the distance to each target, so that the player looks at all samples first."""


class IdealPlayer(struct.PyTreeNode):
    """A scripted player that looks at each item it needs, nearest first, and then gives the best-fitting answer.

    It knows the screen's layout and the possible rules, and otherwise uses only observations. It is a pytree, so it can
    be the carry of `jax.lax.scan`. In shapes, `positions` is the number of parts in all samples and targets.

    Attributes:
        observed_items: `[positions, stimulus_size]`. The stimulus that the player saw at each position.
        observed_mask: `[positions]`. The positions that it has looked at in the current trial.
        gaze: `[2]`. Its gaze position, tracked from its own actions.
        has_seen_targets: Whether the current trial's targets have appeared.
        rule_errors: `[rules]`. Each rule's accumulated disagreement with the feedback lamps. It is infinite for a rule
            that the settings exclude.
    """

    observed_items: Array
    observed_mask: Array
    gaze: Array
    has_seen_targets: Array
    rule_errors: Array

    @classmethod
    def from_env(cls, env: DMS) -> Self:
        """Return the player at the start of an episode.

        Args:
            env: The environment to play.
        """
        position_count = len(env.item_positions)
        rule_errors = [0.0 if env.settings.rule in (rule, "hidden") else jnp.inf for rule in env.display.attributes]
        return cls(
            observed_items=jnp.zeros((position_count, env.display.stimulus_size)),
            observed_mask=jnp.zeros(position_count, bool),
            gaze=jnp.zeros(2, jnp.int32),
            has_seen_targets=jnp.bool(False),
            rule_errors=jnp.array(rule_errors),
        )

    def select_action(self, env: DMS, observation: Observation) -> tuple[Self, Array]:
        """Process one observation and select an action.

        Args:
            env: The environment that is being played.
            observation: Its latest observation, without a batch axis.

        Returns:
            The player for the next step, and the action index.
        """
        player, has_visible_targets = self._process_observation(env, observation)
        match_errors = player._compute_match_errors(env)
        if "lamps" in observation:
            player = player._update_rule_errors(observation["lamps"], match_errors)

        pending_mask = player._compute_pending_mask(env)
        saccade = player._select_saccade(env, pending_mask)
        answer_errors = (player.rule_errors[:, None] + match_errors).min(0)
        key_action = env.first_key_action + answer_errors.argmin()
        is_feedback_phase = player.has_seen_targets & ~has_visible_targets
        action = jnp.select([is_feedback_phase, pending_mask.any()], [DMSAction.WAIT, saccade], key_action)
        return player.replace(gaze=env.move_gaze(player.gaze, action)), action

    def _process_observation(self, env: DMS, observation: Observation) -> tuple[Self, Array]:
        """Return the player updated with `observation`, and whether the targets are on the screen."""
        offsets = env.periphery_offsets
        patch_size = len(observation["periphery"]) // len(offsets)
        patches = observation["periphery"].reshape(len(offsets), patch_size, len(offsets), patch_size)
        occupancy_mask = patches.any((1, 3))

        def matches_periphery(position_mask: np.ndarray, gaze: Array) -> Array:
            """Return whether the periphery shows exactly the positions in `position_mask`, as seen from `gaze`."""
            rows, columns = (env.item_positions[position_mask] - gaze).T[..., None, None]
            expected_mask = ((offsets[:, None] == rows) & (offsets == columns)).any(0)
            return (occupancy_mask == expected_mask).all()

        # The player infers the phase, and whether the environment has moved the gaze, from the periphery's layout.
        target_phase_mask = ~env.is_sample | env.settings.simultaneous
        centre = jnp.zeros_like(self.gaze)
        is_recentred = env.settings.recentre & matches_periphery(target_phase_mask, centre)
        has_visible_targets = is_recentred | matches_periphery(target_phase_mask, self.gaze)
        is_new_trial = self.has_seen_targets & ~has_visible_targets & occupancy_mask.any()
        gaze = jnp.where(is_new_trial | is_recentred, centre, self.gaze)
        observed_mask = self.observed_mask & ~is_new_trial

        visible_sample_mask = env.is_sample & matches_periphery(env.is_sample, gaze)
        visibility_mask = jnp.where(has_visible_targets, target_phase_mask, visible_sample_mask)
        first_look_mask = visibility_mask & ~observed_mask & (env.item_positions == gaze).all(-1)
        fovea_stimulus = env.display.decode_fovea(observation["fovea"])
        player = self.replace(
            observed_items=jnp.where(first_look_mask[:, None], fovea_stimulus, self.observed_items),
            observed_mask=observed_mask | first_look_mask,
            gaze=gaze,
            has_seen_targets=has_visible_targets | (self.has_seen_targets & ~is_new_trial),
        )
        return player, has_visible_targets

    def _compute_match_errors(self, env: DMS) -> Array:
        """Return the disagreement `[rules, answers]` of the observed items with each combination of rule and answer."""
        settings = env.settings
        items = self.observed_items.reshape(-1, settings.parts, env.display.stimulus_size)
        samples, targets = jnp.split(items, [settings.samples])
        squared_differences = ((targets[:, None] - samples) ** 2).sum(2)  # [targets, samples, stimulus_size]
        # For each rule, the squared distance from each target to its nearest sample.
        distances_by_rule = [
            squared_differences[..., attribute_slice].sum(-1).min(-1)
            for attribute_slice in env.display.attribute_slices.values()
        ]
        distances = jnp.stack(distances_by_rule)[:, None]  # [rules, 1, targets]

        # A target that should match costs its distance. One that should not costs 1 if it does.
        expected_match_mask = np.eye(settings.targets, dtype=bool) != settings.non_match  # [answers, targets]
        target_errors = jnp.where(expected_match_mask, distances, distances < MATCH_TOLERANCE)
        observed_target_mask = self.observed_mask.reshape(-1, settings.parts)[settings.samples :].all(-1)
        return (observed_target_mask * target_errors).sum(-1)

    def _update_rule_errors(self, lamps: Array, match_errors: Array) -> Self:
        """Return the player with each rule charged its smallest error among the answers that `lamps` allow."""
        # A white or green lamp marks the correct key, and a red lamp a wrong one. All lamps are red after a timeout.
        red_mask, green_mask, _ = lamps.T > 0
        possible_answer_mask = jnp.where(green_mask.any(), green_mask, ~red_mask | red_mask.all())
        min_errors = jnp.where(possible_answer_mask, match_errors, jnp.inf).min(1)
        has_feedback = (red_mask | green_mask).any()
        return self.replace(rule_errors=self.rule_errors + has_feedback * min_errors)

    def _compute_pending_mask(self, env: DMS) -> Array:
        """Return the positions that the player still has to look at before it answers, `[positions]`."""
        settings = env.settings
        available_mask = ~env.is_sample | ~self.has_seen_targets | settings.simultaneous
        pending_mask = ~self.observed_mask & available_mask
        if settings.sensory_noise is None and settings.rule != "hidden":
            # With a known rule and no noise, the other targets determine whether the last one is correct.
            position_count = len(pending_mask)
            pending_mask &= np.arange(position_count) < position_count - settings.parts
        return pending_mask

    def _select_saccade(self, env: DMS, pending_mask: Array) -> Array:
        """Return the action that moves the gaze towards the nearest position in `pending_mask`."""
        distances = jnp.abs(env.item_positions - self.gaze).sum(-1) + TARGET_DISTANCE_PENALTY * ~env.is_sample
        destination = jnp.asarray(env.item_positions)[jnp.where(pending_mask, distances, jnp.inf).argmin()]
        if env.settings.saccades == "jump":
            return 1 + (destination + env.max_gaze_offset) @ np.array([env.settings.screen, 1])
        row_offset, column_offset = destination - self.gaze
        return jnp.select(
            [row_offset < 0, row_offset > 0, column_offset < 0, column_offset > 0],
            [DMSAction.UP, DMSAction.DOWN, DMSAction.LEFT, DMSAction.RIGHT],
            DMSAction.WAIT,
        )
