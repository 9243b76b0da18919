"""The state and the output of the motivation faculty."""

from collections.abc import Callable

from flax import struct
from jax import Array

from gemjax.agents.gem.faculties.motivation.dopamine import WaitState
from gemjax.agents.gem.faculties.motivation.gating import Outlook, Search
from gemjax.agents.gem.faculties.motivation.values import Cues


class PursuitState(struct.PyTreeNode):
    """The current goal and the progress towards it. Every array is zero at the start of an episode.

    Attributes:
        goal: `[B, F]` The cue of the engaged goal, or zeros if there is none.
        effort: `[B]` The effort spent on the goal.
        dopamine_dip_sum: `[B]` The summed value of the rewards that were predicted for the goal and did not arrive.
        cue: `[B, F]` The cue in view on the latest step.
        is_at_site: `[B]` Whether the agent was at a site on the latest step.
        wait: The state of the reward predictor.
        search: The state of the search among options, or None without the gate.
    """

    goal: Array
    effort: Array
    dopamine_dip_sum: Array
    cue: Array
    is_at_site: Array
    wait: WaitState
    search: Search | None


class MotivationState(struct.PyTreeNode):
    """The state of `MotivationFaculty`. Every field except `pursuit` persists across episodes.

    Attributes:
        pursuit: The current goal and the progress towards it.
        cues: The learned outcomes of each cue.
        due_probability: `[B, situations]` The table that `Predictor` learns: the probability that a reward arrives in
            each situation.
        outlook: The gate's learned expectations, or None without the gate.
    """

    pursuit: PursuitState
    cues: Cues
    due_probability: Array
    outlook: Outlook | None


class MotivationOutput(struct.PyTreeNode):
    """The output of `MotivationFaculty` on one step.

    Attributes:
        value: `[B]` The value of the outcomes received on this step.
        intent: `[B, 4]` The actor's features: whether no goal is engaged, whether the goal is in view, the goal's
            value, and the held alternative's value while no goal is engaged. None without the gate.
        is_deciding: `[B]` Whether the agent pauses on this step to consider a new option. None without the gate.
        actor_reward: `[B]` The reward that trains the actor. None in a stored output.
        activity: The signals `[B]` to record, by name.
        cue_value_function: `Valuer.promise`, with `cues` and `drives` bound to this step's values. None in a stored
            output.
        is_replayed: Whether this is a stored output, which is used in learning and not in acting.
    """

    value: Array
    intent: Array | None = None
    is_deciding: Array | None = None
    actor_reward: Array | None = None
    activity: dict[str, Array] = struct.field(default_factory=dict)
    cue_value_function: Callable[..., Array] | None = struct.field(pytree_node=False, default=None)
    is_replayed: bool = struct.field(pytree_node=False, default=False)
