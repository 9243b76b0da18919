"""Check that GEM learns the standard match-to-sample task, and that its accuracy depends on memory."""

import functools
from pathlib import Path

import numpy as np

import gemjax
from gemjax.modules.recurrence import clear_by_mask
from gemjax.runs.run import Run
from gemjax.training.agent_runner import AgentRunner
from gemjax.training.state import EnvBatch
from gemjax.training.trainer import Trainer
from scripts.experiments.common import evaluate_members, get_steps_to_accuracy, train_preset
from scripts.experiments.dms_trials import create_trial_recorder
from scripts.harness import MEASURE_COLUMNS, Checks, create_parser, record_measurement
from scripts.result_records import Quantity, Row, Table


def _clear_memory_at_target_onset(runner: AgentRunner, envs: EnvBatch) -> EnvBatch:
    """Return `envs` with the agent's memory and last action cleared where the targets have just appeared."""
    state = envs.env_state
    is_onset = state.time == runner.task.params.sample_steps + state.delay
    memory, last_action = clear_by_mask((envs.memory, envs.percept.last_action), is_onset)
    return envs.replace(memory=memory, percept=envs.percept.replace(last_action=last_action))


def _count_control_answers(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Return the counts `[M]` of correct and of answered trials, with the memory cleared and the gaze recentred."""
    trainer = Trainer(gemjax.load_config(run.config, "task.recentre=true"))
    record_members = create_trial_recorder(trainer, intervention=_clear_memory_at_target_onset)
    member_trials = record_members(run.agent_states())
    correct_counts = [(trials["correct"] & trials["is_live"]).sum() for trials in member_trials]
    answered_counts = [(trials["answered"] & trials["is_live"]).sum() for trials in member_trials]
    return np.array(correct_counts), np.array(answered_counts)


def _measure_control(run: Run, agent_label: str, checks: Checks) -> Quantity:
    """Return the percentage of answers that are correct without memory, and check that it is near chance."""
    correct_counts, answered_counts = _count_control_answers(run)
    accuracies = correct_counts / answered_counts
    percentage = Quantity.from_mean_and_range(100 * accuracies, 1)
    checks.check_bound(
        f"{agent_label} with its memory cleared and gaze recentred: accuracy, 45% to 55%",
        f"{percentage}, with {Quantity.from_mean_and_range(answered_counts)} of 4,000 trials answered",
        (np.abs(accuracies - 0.5) <= 0.05).all(),
    )
    return percentage


def measure_learning(runs_directory: Path, checks: Checks, has_twenty_seeds: bool = True) -> list[Table]:
    """Return the table of learning speed, final accuracy and controls.

    Args:
        runs_directory: The directory of reusable runs.
        checks: Receives the bounds.
        has_twenty_seeds: Whether to measure the learning speed on 20 seeds instead of 10.
    """
    run = train_preset(runs_directory, "dms", "seeds=10")
    steps = get_steps_to_accuracy(run, 0.95)
    checks.check_bound(
        "steps to 95%, <= 400k in 9 of 10 seeds", Quantity.from_values(steps), (steps <= 400_000).sum() >= 9
    )

    accuracies = evaluate_members(run, "accuracy", 2000)
    final_accuracy = Quantity.from_mean_and_range(100 * accuracies, 1)
    checks.check_bound("accuracy on 2,000 new trials, >= 97% in every seed", final_accuracy, accuracies.min() >= 0.97)

    if has_twenty_seeds:
        extra_run = train_preset(runs_directory, "dms", "seeds=10", "seed=10")
        steps = np.concatenate([steps, get_steps_to_accuracy(extra_run, 0.95)])
    gem_control = _measure_control(run, "GEM", checks)
    memoryless_run = train_preset(runs_directory, "dms", "seeds=4", "agent.kind=mlp")
    memoryless_control = _measure_control(memoryless_run, "the memoryless agent", checks)

    seeds_label = f"seeds 0 to {len(steps) - 1}"
    rows: list[Row] = [
        [f"Steps to 95% accuracy, median of {seeds_label}", Quantity.from_values(np.median(steps))],
        [f"Steps to 95% accuracy, slowest of {seeds_label}", Quantity.from_values(steps.max())],
        [f"Accuracy after {run.config.train.steps:,} steps, 10 seeds (%)", final_accuracy],
        ["Control: accuracy of GEM, 10 seeds (%)", gem_control],
        ["Control: accuracy of the memoryless agent, 4 seeds (%)", memoryless_control],
    ]
    return [Table(id="learning", columns=MEASURE_COLUMNS, rows=rows)]


def main() -> None:
    """Run the experiment."""
    parser = create_parser(__doc__)
    parser.add_argument("--twenty", action="store_true", help="also train seeds 10 to 19, and record the results")
    args = parser.parse_args()
    checks = Checks()
    measure = functools.partial(measure_learning, args.runs, checks, args.twenty)
    record_measurement("dms", measure, is_complete=args.twenty)
    checks.exit_with_status()


if __name__ == "__main__":
    main()
