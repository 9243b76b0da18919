"""Check that deliberation ranks actions by the world model's predictions, and that habit replaces it in training."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gemjax.agents.gem import GEM, planner
from gemjax.runs.run import Run
from gemjax.runtime.types import PRNGKey
from gemjax.tasks.dms import DMSAction
from gemjax.training.agent_runner import AgentRunner
from gemjax.training.state import EnvBatch
from gemjax.training.trainer import Trainer
from scripts.experiments.common import evaluate_members, train_preset
from scripts.experiments.dms_trials import Trials, create_trial_recorder
from scripts.harness import MEASURE_COLUMNS, Checks, run_experiment
from scripts.result_records import Quantity, Row, Table


def _probe_traces(runner: AgentRunner, envs: EnvBatch, action: Array, keys: PRNGKey) -> dict[str, Array]:
    """Return the planner's traces `[B, A]` from each environment's own hidden state, and from its neighbour's."""

    def compute_traces(agent: GEM) -> dict[str, Array]:
        encoded = agent.encode_percept(runner.normalise_percept(envs.percept))
        _, hidden = agent.faculties.run_step(envs.memory, encoded)
        _, state_value = agent.control(hidden)
        shuffled_hidden = jax.tree.map(lambda leaf: jnp.roll(leaf, 1, 0), hidden)
        settings = agent.settings.deliberation
        uniform_logits = jnp.zeros_like(action)
        is_deliberating = jnp.ones(len(keys), bool)

        traces = {}
        for name, state in {"trace": hidden, "shuffled_trace": shuffled_hidden}.items():
            candidates, values = planner.evaluate_candidates(agent, state, uniform_logits, keys)
            output = planner.accumulate_advantages(
                candidates, values - state_value, is_deliberating, settings.threshold, settings.trace
            )
            traces[name] = output.trace
        return traces

    return runner.call_agent(compute_traces)


def _record_traces(run: Run) -> list[Trials]:
    """Return each member's trials with a uniform actor."""
    record_members = create_trial_recorder(Trainer(run.config), _probe_traces, lesions=frozenset({"actor"}))
    return record_members(run.agent_states())


def _compute_ranking_accuracy(trials: Trials, trace_name: str, tie_score: float) -> float:
    """Return the share of steps on which the correct key has the higher trace, after a sample and a target are seen."""
    is_informed = trials["is_live"] & trials["has_seen_sample"] & trials["has_seen_target"]
    traces = trials[trace_name]
    right_key_lead = traces[..., DMSAction.RIGHT_KEY] - traces[..., DMSAction.LEFT_KEY]
    correct_key_lead = (right_key_lead * (2 * trials["side"] - 1))[is_informed]
    return np.where(correct_key_lead == 0, tie_score, correct_key_lead > 0).mean()


def measure_deliberation(runs_directory: Path, checks: Checks) -> list[Table]:
    """Return the table of the planner's ranking accuracy and of its use during training.

    Args:
        runs_directory: The directory of reusable runs.
        checks: Receives the bounds.
    """
    run = train_preset(runs_directory, "dms", "seeds=10")
    member_trials = _record_traces(run)

    own = np.array([_compute_ranking_accuracy(trials, "trace", tie_score=0) for trials in member_trials])
    own_ranking = Quantity.from_mean_and_range(own, 2)
    checks.check_bound("correct key ranked higher, >= 0.85 (a tie counts 0)", own_ranking, own.min() >= 0.85)

    shuffled = np.array(
        [_compute_ranking_accuracy(trials, "shuffled_trace", tie_score=0.5) for trials in member_trials]
    )
    shuffled_ranking = Quantity.from_mean_and_range(shuffled, 2)
    checks.check_bound(
        "with shuffled predictions, 0.45 to 0.55 (a tie counts 0.5)",
        shuffled_ranking,
        np.abs(shuffled - 0.5).max() <= 0.05,
    )
    accuracies = [(trials["correct"] & trials["is_live"]).sum(0).mean() for trials in member_trials]

    cycles = np.array([line["cycles"] for line in run.metrics]).reshape(-1, run.config.seeds)
    first_cycles = Quantity.from_mean_and_range(cycles[0], 1)
    last_cycles = Quantity.from_mean_and_range(cycles[-1], 1)
    checks.check_bound(
        "cycles per step at least halve from the first logging interval to the last",
        f"{first_cycles}, then {last_cycles}",
        (cycles[-1] <= cycles[0] / 2).all(),
    )

    intact = evaluate_members(run, "accuracy", 2000)
    lesioned = evaluate_members(run, "accuracy", 2000, lesions=["deliberation"])
    points_lost = 100 * (intact - lesioned)
    lesion_cost = Quantity.from_mean_and_range(points_lost, 2)
    checks.check_bound("percentage points lost without deliberation, < 2", lesion_cost, points_lost.max() < 2)

    rows: list[Row] = [
        ["Share of steps on which the correct key has the higher trace", own_ranking],
        ["Control: that share with another trial's predictions", shuffled_ranking],
        ["Task accuracy with a uniform actor", Quantity.from_mean_and_range(accuracies, 2)],
        ["Generative cycles per step, first logging interval", first_cycles],
        ["Generative cycles per step, last logging interval", last_cycles],
        ["Percentage points of final accuracy lost with deliberation lesioned", lesion_cost],
    ]
    return [Table(id="deliberation", columns=MEASURE_COLUMNS, rows=rows)]


if __name__ == "__main__":
    run_experiment("deliberation", __doc__, measure_deliberation)
