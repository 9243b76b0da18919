"""The array names of checkpoints before format 10, which renamed fields of the training state.

An array is named by the dotted path of its leaf in the state. The renames are keyed by class and not by text, so a
plugin's state keeps its own field names.
"""

from collections.abc import Iterator

import jax
from jax.tree_util import KeyPath, flatten_one_level_with_keys, keystr

from gemjax.agents.gem.faculties.action_slots import ActionSlotsOutput, ActionSlotsState
from gemjax.agents.gem.faculties.items import ItemsState, ItemTraces
from gemjax.agents.gem.faculties.lag_tables import LagTablesState
from gemjax.agents.gem.faculties.motivation import MotivationOutput, MotivationState, PursuitState
from gemjax.agents.gem.faculties.motivation.dopamine import WaitState
from gemjax.agents.gem.faculties.space import SpaceOutput
from gemjax.agents.gem.faculties.space.goals import GoalMemory
from gemjax.agents.gem.faculties.space.graph import PlaceGraph
from gemjax.agents.gem.faculties.space.localiser import LandmarkAtlas, Pose
from gemjax.memory.attention import AttentionWindow
from gemjax.tasks.dms.env import DMSState, TrialSeriesState
from gemjax.tasks.foraging.env import ForagingState
from gemjax.tasks.foraging.hunger import HungerState
from gemjax.tasks.maze import MazeState
from gemjax.tasks.paradigms.env import ParadigmState
from gemjax.tasks.routes import RoutesState
from gemjax.tasks.sequences import SequenceState
from gemjax.tasks.timing import TimingState
from gemjax.training.curriculum import CurriculumState
from gemjax.training.normaliser import ObservationMoments, ReturnScale
from gemjax.training.state import AgentState, EnvBatch, TrainState

FORMAT_9_FIELD_NAMES: dict[type, dict[str, str]] = {
    ActionSlotsState: {
        "try_counts": "tries",
        "reward_sums": "rewards",
        "mean_outcomes": "outcomes",
        "max_absolute_reward": "largest",
    },
    ActionSlotsOutput: {"action_features": "facts", "mean_outcomes": "outcomes"},
    LagTablesState: {"step_count": "steps", "first_percept": "opening"},
    ItemsState: {"last_colours": "seen", "sample_count": "samples"},
    ItemTraces: {"is_on_ring": "placed", "resource_logit": "claim", "attention_noise": "luck", "item_count": "count"},
    MotivationOutput: {"is_deciding": "withheld"},
    MotivationState: {"due_probability": "due"},
    PursuitState: {"dopamine_dip_sum": "dips", "is_at_site": "site"},
    WaitState: {"onset_timeline": "clock", "situation_step_counts": "passed"},
    SpaceOutput: {"option_features": "facts"},
    GoalMemory: {"visit_counts": "visits"},
    PlaceGraph: {"visit_counts": "visits", "current_mask": "current"},
    LandmarkAtlas: {"position_sums": "sums"},
    Pose: {"is_anchored": "anchored", "is_lost": "lost", "visible_mask": "in_view"},
    AttentionWindow: {"past_inputs": "past", "is_valid": "known"},
    DMSState: {"cued_sample_index": "cued", "distractor_onsets": "interruptions"},
    TrialSeriesState: {"trial_start_time": "began", "remaining_feedback_steps": "feedback"},
    ForagingState: {"regrow_times": "ripe_at", "has_found_food": "found"},
    HungerState: {"baseline_drives": "base", "accumulated_effort": "spent"},
    MazeState: {
        "is_baited": "baited",
        "drive_index": "drive",
        "arm_index": "arm",
        "accumulated_effort": "spent",
        "is_receiving_outcome": "served",
        "has_chosen": "tried",
    },
    ParadigmState: {"screen_end_times": "ends", "trial_index": "trial", "is_answered": "answered"},
    RoutesState: {"route_outcomes": "ends", "door_indices": "doors", "has_equal_outcomes": "alike"},
    SequenceState: {"symbol_sort_keys": "ranks", "word_index": "word"},
    TimingState: {"event_times": "moments", "is_long": "long"},
    CurriculumState: {"rollout_count": "rollouts", "score_sum": "score", "sample_count": "count"},
    ObservationMoments: {"batch_count": "batches"},
    ReturnScale: {"magnitude": "size"},
    AgentState: {"update_count": "updates"},
    EnvBatch: {"is_complete_episode": "whole"},
    TrainState: {"optimiser_state": "optimiser", "replay_buffer": "buffer", "metric_totals": "totals"},
}
"""For each class of state: the name that a field had up to format 9, by its current name."""


def map_format_9_names(state_template: TrainState) -> dict[str, str]:
    """Return the current name of each array, by the name that it had up to format 9.

    Args:
        state_template: The run's training state. Only its structure is read.

    Returns:
        A mapping with one entry for each leaf of `state_template`.
    """
    names = {}
    for path, _ in jax.tree.leaves_with_path(state_template):
        stored_name = ".".join(_iterate_format_9_segments(state_template, path))
        names[stored_name] = keystr(path, simple=True, separator=".")
    return names


def _iterate_format_9_segments(root: object, path: KeyPath) -> Iterator[str]:
    """Yield each segment of `path` as format 9 spelt it, descending from `root` to find each field's class."""
    node = root
    for entry in path:
        segment = keystr((entry,), simple=True)
        for state_class, field_names in FORMAT_9_FIELD_NAMES.items():
            if isinstance(node, state_class):
                segment = field_names.get(segment, segment)
        yield segment
        children, _ = flatten_one_level_with_keys(node)
        node = dict(children)[entry]
