"""The goal gate, which compares options one at a time with the best alternative so far. An option is a one-hot cue."""

from dataclasses import dataclass

import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.agents.gem.faculties.motivation.values import DEFAULT_SETTINGS


class Outlook(struct.PyTreeNode):
    """The expectations that `Gate` learns from complete searches. They persist across episodes.

    Attributes:
        offered: `[B, F]` The probability that a search encounters each option.
        doubt: `[B]` The expected gain from an option that is better than any known one. It decays with each complete
            search.
    """

    offered: Array
    doubt: Array

    @classmethod
    def create_initial(cls, batch_size: int, cue_count: int) -> "Outlook":
        """Return the outlook of a naive agent, which expects every option and has a `doubt` of 1.

        Args:
            batch_size: The number of environments.
            cue_count: The number of cue features.
        """
        return cls(offered=jnp.ones((batch_size, cue_count)), doubt=jnp.ones(batch_size))


class Search(struct.PyTreeNode):
    """The progress of the search among options. Every array is zero at the start of an episode.

    Attributes:
        weighed: `[B, F]` A mask of the options that have been considered.
        spurned: `[B, F]` A mask of the options that have been abandoned as goals in this episode.
        held: `[B]` The value of the best alternative so far.
    """

    weighed: Array
    spurned: Array
    held: Array

    @classmethod
    def create_initial(cls, batch_size: int, cue_count: int) -> "Search":
        """Return a search that has considered no option.

        Args:
            batch_size: The number of environments.
            cue_count: The number of cue features.
        """
        return cls(
            weighed=jnp.zeros((batch_size, cue_count), bool),
            spurned=jnp.zeros((batch_size, cue_count), bool),
            held=jnp.zeros(batch_size),
        )

    def without(self, goal: Array) -> "Search":
        """Exclude an abandoned goal, and restart the search in the environments that have one.

        Args:
            goal: `[B, F]` A mask of the abandoned goal. An all-false row leaves that environment's search unchanged.

        Returns:
            The updated search. After a restart, only the abandoned options count as considered, and `held` is 0.
        """
        abandoned_mask = self.spurned | goal
        is_restarted = goal.any(-1)
        return Search(
            weighed=jnp.where(is_restarted[:, None], abandoned_mask, self.weighed),
            spurned=abandoned_mask,
            held=self.held * ~is_restarted,
        )


class GateOutput(struct.PyTreeNode):
    """The gate's decision on one step. The fields are recorded under their names.

    If an eligible option is in view, exactly one of `engage`, `hold` and `ignore` is true.

    Attributes:
        deciding: `[B]` Whether the option is considered for the first time in this search.
        engage: `[B]` Whether the option becomes the goal.
        hold: `[B]` Whether the option becomes the best alternative.
        ignore: `[B]` Whether the option is neither engaged nor held.
        aspiration: `[B]` The value that an option must reach, within the gate's `tolerance`, to be engaged.
    """

    deciding: Array
    engage: Array
    hold: Array
    ignore: Array
    aspiration: Array


@dataclass(frozen=True)
class Gate:
    """A fixed rule that engages an option if its value is positive and at least `aspiration - tolerance`.

        best = max(held, value)
        hope = doubt + max over unconsidered cues c of offered_c * relu(value_c - best)
        aspiration = min(time_left / hurry, 1) * max(threshold, best + hope)

    `hope` is 0 once all options have been considered.

    Attributes:
        hold: Whether the best alternative is held. If false, `best + hope` is omitted, and each option is compared
            with `threshold` alone.
        threshold: The minimum aspiration without time pressure.
        tolerance: The amount by which an engaged option's value may fall short of the aspiration.
        hurry: The number of remaining steps below which the aspiration falls in proportion.
        rate: The learning rate of the `Outlook`.
    """

    hold: bool = DEFAULT_SETTINGS.gate.hold
    threshold: float | Array = DEFAULT_SETTINGS.gate.threshold
    tolerance: float | Array = DEFAULT_SETTINGS.gate.tolerance
    hurry: float | Array = DEFAULT_SETTINGS.gate.hurry
    rate: float | Array = DEFAULT_SETTINGS.rate

    def weigh(
        self, search: Search, outlook: Outlook, option: Array, values: Array, options: Array, time_left: Array
    ) -> tuple[Search, Outlook, GateOutput]:
        """Decide whether to engage, hold or ignore the option in view.

        Args:
            search: The search so far.
            outlook: The learned expectations.
            option: `[B, F]` A one-hot mask of the option in view, or all false if there is none. An option in
                `search.spurned` is treated as absent.
            values: `[B, F]` The current value of every cue.
            options: `[B]` The number of options that the task offers.
            time_left: `[B]` The number of steps that remain in the episode.

        Returns:
            The updated search, the updated outlook, and the decision.
        """
        option &= ~search.spurned
        has_option = option.any(-1)
        is_new_option = (option & ~search.weighed).any(-1)
        option_value = (option * values).sum(-1)
        considered_mask = search.weighed | option
        is_search_complete = considered_mask.sum(-1) >= options

        best_value = jnp.maximum(search.held, option_value)
        possible_gains = jnp.maximum(values - best_value[:, None], 0)
        hope = outlook.doubt + (outlook.offered * ~considered_mask * possible_gains).max(-1)
        attainable_value = best_value + hope * ~is_search_complete
        time_factor = jnp.minimum(time_left / self.hurry, 1)
        aspiration = time_factor * jnp.maximum(self.threshold, self.hold * attainable_value)

        is_engaged = has_option & (option_value > 0) & (option_value >= aspiration - self.tolerance)
        is_held = has_option & ~is_engaged & (option_value > search.held) & self.hold
        decision = GateOutput(
            deciding=is_new_option,
            engage=is_engaged,
            hold=is_held,
            ignore=has_option & ~is_engaged & ~is_held,
            aspiration=aspiration,
        )

        # The outlook learns only on the step that completes a search. A partial search does not show which options
        # were absent.
        learning_rate = self.rate * (is_new_option & is_search_complete)
        next_outlook = Outlook(
            offered=outlook.offered + learning_rate[:, None] * (considered_mask - outlook.offered),
            doubt=outlook.doubt * (1 - learning_rate),
        )
        next_search = Search(
            weighed=considered_mask, spurned=search.spurned, held=jnp.where(is_held, option_value, search.held)
        )
        return next_search, next_outlook, decision
