"""Test the predictions of GEM's generative model on new trials with random actions, before and after training."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from scipy.stats import spearmanr

from gemjax.agents.gem import GEM
from gemjax.modules.distributions import sample_uniform_noise
from gemjax.runs.run import Run
from gemjax.runtime.types import PRNGKey
from gemjax.tasks.dms import DMSAction, DMSPhase
from gemjax.training.agent_runner import AgentRunner
from gemjax.training.state import EnvBatch
from gemjax.training.trainer import Trainer
from scripts.experiments.common import train_preset
from scripts.experiments.dms_trials import Trials, create_trial_recorder
from scripts.harness import Checks, run_experiment
from scripts.result_records import Quantity, Row, Table

SAMPLE_COUNT = 16
TRIAL_COUNT = 10_000
KEY_ACTIONS = (DMSAction.LEFT_KEY, DMSAction.RIGHT_KEY)
FEATURE_SLICES = {"colour": slice(0, 8), "shape": slice(8, 16)}
ERROR_STEPS = {"sample": 2, "targets": 11}
"""A fixed step in each phase, at which ambiguity is correlated with prediction error."""


@dataclass(frozen=True)
class Measure:
    """One row of the table.

    Attributes:
        name: The key of the statistic that `_compute_statistics` returns.
        label: The row's label.
        bound: A description of the bound, if there is one.
        test_bound: Maps the trained members' statistics `[M]` to whether each meets the bound.
        rule: The `task.rule` of the run.
    """

    name: str
    label: str
    bound: str = ""
    test_bound: Callable[[np.ndarray], np.ndarray] | None = None
    rule: str = "colour"


def _create_feature_measure(rule: str, feature: str) -> Measure:
    label = f"{rule.capitalize()} rule: correlation of an imagined target's {feature} with the sample's"
    if feature == rule:
        return Measure(feature, label, ">= 0.1", lambda values: values >= 0.1, rule)
    return Measure(feature, label, "-0.05 to 0.05", lambda values: np.abs(values) <= 0.05, rule)


MEASURES = (
    Measure(
        "slot_match",
        "Slot-changing saccades whose imagined slot is the real one",
        ">= 0.8",
        lambda values: values >= 0.8,
    ),
    Measure("slot_change", "Saccades that change the slot"),
    Measure("blank_slot_change", "Saccades that change the slot, on a blank screen"),
    Measure(
        "presence_during",
        "Predicted probability that the sample stays in view, when it does",
        ">= 0.8",
        lambda values: values >= 0.8,
    ),
    Measure("presence_at_end", "That probability on the sample's last step", "<= 0.2", lambda values: values <= 0.2),
    _create_feature_measure(rule="colour", feature="colour"),
    _create_feature_measure(rule="colour", feature="shape"),
    _create_feature_measure(rule="shape", feature="colour"),
    _create_feature_measure(rule="shape", feature="shape"),
    Measure(
        "sample_error",
        "Rank correlation of ambiguity with prediction error, at step 2",
        "> 0",
        lambda values: values > 0,
    ),
    Measure(
        "targets_error",
        "Rank correlation of ambiguity with prediction error, at step 11",
        "> 0",
        lambda values: values > 0,
    ),
    Measure(
        "variance",
        "Rank correlation of ambiguity with the variance of imagined views",
        "> 0.5",
        lambda values: values > 0.5,
    ),
    Measure(
        "uninformed_reward",
        "Imagined reward of a key, before any target is seen",
        "0.4 to 0.6",
        lambda values: np.abs(values - 0.5) <= 0.1,
    ),
    Measure("uninformed_deviation", "Mean distance of that reward from 0.5, in single states"),
    Measure(
        "informed_accuracy",
        "First looks at a target after which both keys' imagined rewards are on the correct side of 0.5",
        ">= 0.9",
        lambda values: values >= 0.9,
    ),
)


def _probe_model(runner: AgentRunner, envs: EnvBatch, action: Array, keys: PRNGKey) -> dict[str, Array]:
    """Return statistics of `SAMPLE_COUNT` imagined outcomes of `action`, and the imagined reward of each key."""

    def imagine_outcomes(agent: GEM) -> dict[str, Array]:
        encoded = agent.encode_percept(runner.normalise_percept(envs.percept))
        _, hidden = agent.faculties.run_step(envs.memory, encoded)
        repeated_actions = jnp.broadcast_to(action, (SAMPLE_COUNT, *action.shape))
        noise = sample_uniform_noise(keys, SAMPLE_COUNT, 1 + agent.faculties.draws)
        imagined = agent.imagine(hidden, repeated_actions, noise)
        content = imagined.hidden.outputs["content"]
        key_presses = jnp.eye(action.shape[-1])[np.array(KEY_ACTIONS), None]
        return {
            "slot": hidden.outputs["location"].code.argmax(-1),
            "imagined_slot": imagined.hidden.outputs["location"].code[0].argmax(-1),
            "presence": imagined.prediction.presence_probability[0],
            "ambiguity": agent.faculties.all["content"].beliefs.ambiguity(content.expected_logits[0]),
            "imagined_fovea": content.sampled_fovea[0],
            "imagined_fovea_mean": content.sampled_fovea.mean(0),
            "imagined_fovea_variance": content.sampled_fovea.var(0).mean(-1),
            "key_reward": agent.world_model(hidden.features, key_presses).expected_reward.T,
        }

    return runner.call_agent(imagine_outcomes)


def _compute_gaze_statistics(current: Trials, following: Trials, continues: np.ndarray) -> dict[str, float]:
    """Return how well the model predicts the slot after a saccade, and the disappearance of the sample."""
    is_gaze_fixed = (current["gaze"] == following["gaze"]).all(-1)
    is_saccade = continues & ~is_gaze_fixed & (current["phase"] == following["phase"])
    is_blank = current["phase"] == DMSPhase.DELAY
    # Only saccades that change the slot are scored: a model that predicts no change would get the others right.
    changes_slot = is_saccade & (current["slot"] != following["slot"])
    is_slot_predicted = current["imagined_slot"] == following["slot"]
    is_fixating_sample = continues & current["is_looking"] & (current["phase"] == DMSPhase.SAMPLE) & is_gaze_fixed
    return {
        "slot_match": is_slot_predicted[changes_slot & ~is_blank].mean(),
        "slot_change": changes_slot[is_saccade & ~is_blank].mean(),
        "blank_slot_change": changes_slot[is_saccade & is_blank].mean(),
        "presence_during": current["presence"][is_fixating_sample & (following["phase"] == DMSPhase.SAMPLE)].mean(),
        "presence_at_end": current["presence"][is_fixating_sample & (following["phase"] == DMSPhase.DELAY)].mean(),
    }


def _compute_content_statistics(current: Trials, following: Trials, continues: np.ndarray) -> dict[str, float]:
    """Return how imagined targets resemble the sample, and how ambiguity tracks the model's errors."""
    statistics = {}
    is_before_first_look = (
        continues & current["has_seen_sample"] & ~current["has_seen_target"] & following["has_seen_target"]
    )
    for feature, feature_slice in FEATURE_SLICES.items():
        imagined = current["imagined_fovea"][is_before_first_look][:, feature_slice]
        shown = current["sample"][is_before_first_look][:, feature_slice]
        statistics[feature] = np.corrcoef(imagined.ravel(), shown.ravel())[0, 1]

    ambiguity = current["ambiguity"]
    errors = ((current["imagined_fovea_mean"] - following["fovea"]) ** 2).mean(-1)
    will_see_item = continues & following["is_looking"]
    for phase, step in ERROR_STEPS.items():
        mask = will_see_item[step]
        statistics[f"{phase}_error"] = spearmanr(ambiguity[step, mask], errors[step, mask]).statistic
    statistics["variance"] = spearmanr(
        ambiguity[will_see_item], current["imagined_fovea_variance"][will_see_item]
    ).statistic
    return statistics


def _compute_reward_statistics(trials: Trials) -> dict[str, float]:
    """Return statistics of the keys' imagined rewards, before and at the first look at a target."""
    is_choosing = trials["is_live"] & (trials["phase"] == DMSPhase.TARGETS) & trials["has_seen_sample"]
    uninformed_rewards = trials["key_reward"][is_choosing & ~trials["has_seen_target"]]
    is_informed = is_choosing & trials["has_seen_target"]
    is_first_look = is_informed & (np.cumsum(is_informed, 0) == 1)
    is_correct_key = np.eye(2, dtype=bool)[trials["side"]]
    is_prediction_correct = ((trials["key_reward"] > 0.5) == is_correct_key).all(-1)
    return {
        "uninformed_reward": uninformed_rewards.mean(),
        "uninformed_deviation": np.abs(uninformed_rewards - 0.5).mean(),
        "informed_accuracy": is_prediction_correct[is_first_look].mean(),
    }


def _compute_statistics(trials: Trials) -> dict[str, float]:
    """Return every statistic of one member."""
    current = {name: values[:-1] for name, values in trials.items()}
    following = {name: values[1:] for name, values in trials.items()}
    continues = current["is_live"] & ~current["done"]
    return {
        **_compute_gaze_statistics(current, following, continues),
        **_compute_content_statistics(current, following, continues),
        **_compute_reward_statistics(trials),
    }


def _measure_run(run: Run) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the statistics of the trained and of the untrained agents, with a row for each member."""
    record_members = create_trial_recorder(
        Trainer(run.config), _probe_model, has_random_actions=True, episode_count=TRIAL_COUNT
    )
    untrained_states = jax.device_get(run.initialiser.create_members().agent_state)
    trained = pd.DataFrame([_compute_statistics(trials) for trials in record_members(run.agent_states())])
    untrained = pd.DataFrame([_compute_statistics(trials) for trials in record_members(untrained_states)])
    return trained, untrained


def measure_world_model(runs_directory: Path, checks: Checks) -> list[Table]:
    """Return the table of `MEASURES`, for trained and untrained agents.

    Args:
        runs_directory: The directory of reusable runs.
        checks: Receives the bounds, which apply to every member.
    """
    statistics_by_rule = {
        "colour": _measure_run(train_preset(runs_directory, "dms", "seeds=10")),
        "shape": _measure_run(train_preset(runs_directory, "dms", "seeds=4", "task.rule=shape")),
    }
    rows: list[Row] = []
    for measure in MEASURES:
        trained, untrained = statistics_by_rule[measure.rule]
        values = trained[measure.name].to_numpy()
        trained_value = Quantity.from_mean_and_range(values, 2)
        untrained_value = None
        if measure.test_bound:
            checks.check_bound(f"{measure.label}, {measure.bound}", trained_value, measure.test_bound(values).all())
            untrained_value = Quantity.from_values(untrained[measure.name].to_numpy().mean(), 2)
        rows.append([measure.label, trained_value, untrained_value])
    return [Table(id="predictions", columns=["Measure", "Trained", "Untrained"], rows=rows)]


if __name__ == "__main__":
    run_experiment("world_model", __doc__, measure_world_model)
