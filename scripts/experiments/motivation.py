"""Check that GEM chooses by its drives, compares options, gives up on time, explores, and responds to devaluation."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import gemjax
from gemjax.motivation import by_episode, observe
from gemjax.runs.run import Run
from gemjax.tasks.maze import ARM_KINDS
from scripts.experiments.common import compute_interval, evaluate_members, train_preset
from scripts.harness import MEASURE_COLUMNS, Checks, run_sections
from scripts.result_records import Quantity, Row, Table

GATE_THRESHOLD_KEY = "agent.motivation.gate.threshold"
GATE_THRESHOLDS = [0.36, 0.4, 0.44, 0.5, 0.6, 0.68]
WITHOUT_COMPARISON_OVERRIDE = "agent.motivation.gate.hold=false"
NOVELTY_EPISODE_COUNT = 20


def _train_choice_maze(runs_directory: Path) -> Run:
    return train_preset(runs_directory, "choice_maze", "seeds=5")


def _build_tables(rows: list[Row]) -> list[Table]:
    """Return a section's only table. All sections use the same id, so that the page can concatenate them."""
    return [Table(id="behaviour", columns=MEASURE_COLUMNS, rows=rows)]


def _observe_first_trials(run: Run, *overrides: str, lesions: Sequence[str] = ()) -> list[dict[str, np.ndarray]]:
    """Return each member's labels of the scored step in each of 2,000 first episodes.

    Two arrays are added: `option_count`, the number of options considered before that step, and `takes_wanted`,
    whether the agent tried an arm whose outcome matches its drive.
    """
    member_trials = []
    for member in range(run.config.seeds):
        signals = observe(run, *overrides, animals=2000, lesions=lesions, member=member)
        is_scored = signals["trial_end"] & (signals["episode"] == 0)
        trials = {name: signals[name][is_scored] for name in ("tries", "kind", "wanted", "offer", "correct")}
        is_before_scoring = is_scored.cumsum(1) == 0
        trials["option_count"] = (signals["deciding"] & is_before_scoring).sum(1)
        trials["takes_wanted"] = trials["tries"] & trials["wanted"]
        member_trials.append(trials)
    return member_trials


def _compute_preference(trials: dict[str, np.ndarray], arm_kind: str) -> float:
    """Return the share of correct choices among the trials that offer both a good arm and an arm of `arm_kind`."""
    is_pair_offered = trials["offer"][:, [ARM_KINDS.index("good"), ARM_KINDS.index(arm_kind)]].all(-1)
    return trials["correct"][is_pair_offered].mean()


def _measure_choices(runs_directory: Path, checks: Checks) -> list[Table]:
    run = _train_choice_maze(runs_directory)
    member_trials = _observe_first_trials(run)
    drive_shares = np.array([trials["takes_wanted"].mean() for trials in member_trials])
    checks.check_bound(
        "takes an arm that matches its drive, >= 0.95 in 4 of 5 seeds",
        Quantity.from_values(drive_shares, 3),
        (drive_shares >= 0.95).sum() >= 4,
    )
    rows: list[Row] = [
        ["Takes an arm that matches its drive, worst seed (%)", Quantity.from_values(100 * drive_shares.min())]
    ]

    for arm_kind in ("small", "long", "steep", "risky"):
        preferences = np.array([_compute_preference(trials, arm_kind) for trials in member_trials])
        if arm_kind != "risky":
            checks.check_bound(
                f"prefers the good arm to a {arm_kind} arm, >= 0.85 in 4 of 5 seeds",
                Quantity.from_values(preferences, 3),
                (preferences >= 0.85).sum() >= 4,
            )
        label = f"Prefers the good arm to a {arm_kind} arm, worst seed (%)"
        rows.append([label, Quantity.from_values(100 * preferences.min())])
    best_arm_shares = [trials["correct"].mean() for trials in member_trials]
    checks.print_note("takes the best of all arms", Quantity.from_values(best_arm_shares, 3))

    seconds = run.metrics[-1]["seconds"]
    checks.check_bound("seconds to train 5 seeds, < 300", f"{seconds:.0f}", seconds < 300)

    return_rows: list[Row] = []
    for lesion in ("drives", "gate", "habit"):
        returns = evaluate_members(run, "return", 4000, lesions=[lesion])
        return_rows.append([f"GEM, lesion `{lesion}`", Quantity.from_mean_and_interval(returns, 3)])
    gru_run = train_preset(runs_directory, "choice_maze", "seeds=4", "agent.kind=gru")
    gru_return = Quantity.from_mean_and_interval(evaluate_members(gru_run, "return", 4000), 3)
    return_rows.append(["Untuned GRU, rewarded with the task's true values, 4 seeds", gru_return])
    return [*_build_tables(rows), Table(id="returns", columns=["Agent", "Return"], rows=return_rows)]


def _train_without_comparison(runs_directory: Path) -> Run:
    """Return a run whose gate judges each option against a threshold alone, with the best of `GATE_THRESHOLDS`."""
    plan = {
        "base": "choice_maze",
        "seed": 100,
        "seeds": 1,
        "metric": {"name": "return"},
        "parameters": {GATE_THRESHOLD_KEY: {"values": GATE_THRESHOLDS}},
    }
    sweep = gemjax.sweep(plan, WITHOUT_COMPARISON_OVERRIDE, "eval.episodes=20000", out=runs_directory / "thresholds")
    if not sweep.winner:
        raise RuntimeError(f"Every point of the sweep over {GATE_THRESHOLD_KEY} failed.")
    threshold_override = f"{GATE_THRESHOLD_KEY}={sweep.winner.values[GATE_THRESHOLD_KEY]}"
    print(f"The best threshold is {threshold_override}.", flush=True)
    return train_preset(runs_directory, "choice_maze", "seeds=5", WITHOUT_COMPARISON_OVERRIDE, threshold_override)


def _count_options_by_experience(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean options considered `[M]` in the first 10 episodes of a new maze, and after 100 episodes."""
    early_counts = []
    late_counts = []
    for member in range(run.config.seeds):
        # The lesion keeps the trained actor, and clears what the agent has learned about this maze.
        signals = observe(run, steps=6000, animals=64, lesions="experience", member=member)
        counts = by_episode(signals, signals["deciding"])
        early_counts.append(counts[:, :10].mean())
        late_counts.append(counts[:, 100:].mean())
    return np.array(early_counts), np.array(late_counts)


def _count_options_with_time_limit(run: Run, step_limit: int) -> np.ndarray:
    """Return the mean options considered `[M]` in an episode of `step_limit` steps."""
    return np.array(
        [trials["option_count"].mean() for trials in _observe_first_trials(run, f"task.steps={step_limit}")]
    )


def _measure_comparison(runs_directory: Path, checks: Checks) -> list[Table]:
    run = _train_choice_maze(runs_directory)
    comparing_returns = evaluate_members(run, "return", 20_000)
    threshold_returns = evaluate_members(_train_without_comparison(runs_directory), "return", 20_000)
    comparing = Quantity.from_mean_and_interval(comparing_returns, 3)
    thresholding = Quantity.from_mean_and_interval(threshold_returns, 3)
    comparing_low, _ = compute_interval(comparing_returns)
    _, threshold_high = compute_interval(threshold_returns)
    checks.check_bound(
        "comparing options has a higher return than the best threshold, with disjoint intervals",
        f"{comparing} against {thresholding}",
        comparing_low > threshold_high,
    )
    return_rows: list[Row] = [
        ["GEM", comparing],
        ["GEM that judges each option alone, at the best of six thresholds", thresholding],
    ]

    early_counts, late_counts = _count_options_by_experience(run)
    early = Quantity.from_mean_and_interval(early_counts, 1)
    late = Quantity.from_mean_and_interval(late_counts, 1)
    checks.check_bound(
        "options considered fall with experience", f"{early}, then {late}", late_counts.max() < early_counts.min()
    )

    relaxed_counts = _count_options_with_time_limit(run, 64)
    hurried_counts = _count_options_with_time_limit(run, 20)
    relaxed = Quantity.from_mean_and_interval(relaxed_counts, 1)
    hurried = Quantity.from_mean_and_interval(hurried_counts, 1)
    checks.check_bound(
        "options considered fall from a limit of 64 steps to one of 20",
        f"{relaxed}, then {hurried}",
        hurried_counts.max() < relaxed_counts.min(),
    )
    rows: list[Row] = [
        ["Options considered in the first 10 episodes of a new maze", early],
        ["Options considered after 100 episodes", late],
        ["Options considered with a limit of 64 steps", relaxed],
        ["Options considered with a limit of 20 steps", hurried],
    ]
    return [*_build_tables(rows), Table(id="returns", columns=["Agent", "Return"], rows=return_rows)]


def _compute_premature_give_up_rate(run: Run, member: int = 0) -> float:
    """Return the share of first consume steps on which the agent gives up its goal.

    The rate is averaged over many episodes. Giving up early lowers a cue's value until the dopamine dip no longer
    crosses the threshold, and the value then recovers, so a single episode can miss the fault.
    """
    signals = observe(run, animals=200, steps=1300, member=member)
    has_arrived = signals["at_end"][:, 1:] & ~signals["at_end"][:, :-1] & signals["engaged"][:, :-1]
    return signals["gave_up"][:, 1:][has_arrived].mean()


def _compute_omission_give_up_rate(run: Run, member: int) -> float:
    """Return the share of omitted outcomes after which the agent gives up its goal."""
    signals = observe(run, "task.baited=0", animals=2000, member=member)
    is_omission = signals["tries"] & signals["trial_end"] & signals["engaged"] & (signals["episode"] == 0)
    return signals["gave_up"][:, 1:][is_omission[:, :-1]].mean()


def _measure_giving_up(runs_directory: Path, checks: Checks) -> list[Table]:
    run = _train_choice_maze(runs_directory)
    members = range(run.config.seeds)
    premature_rates = np.array([_compute_premature_give_up_rate(run, member) for member in members])
    omission_rates = np.array([_compute_omission_give_up_rate(run, member) for member in members])
    checks.check_bound(
        "gives up on the first consume step, < 0.01",
        Quantity.from_values(premature_rates, 3),
        premature_rates.max() < 0.01,
    )
    checks.check_bound(
        "gives up at an omission, > 0.95", Quantity.from_values(omission_rates, 3), omission_rates.min() > 0.95
    )
    rows: list[Row] = [
        ["Gives up when the outcome is omitted (%)", Quantity.from_values(100 * omission_rates.mean())],
        ["Gives up prematurely (%)", Quantity.from_values(100 * premature_rates.mean(), 1)],
    ]

    for removed_inputs in (["action"], ["timeline"], ["action", "timeline"]):
        overrides = [f"agent.motivation.predictor.{name}=false" for name in removed_inputs]
        ablated_run = train_preset(runs_directory, "choice_maze", *overrides)
        rate = _compute_premature_give_up_rate(ablated_run)
        [score] = evaluate_members(ablated_run, "return", 4000)
        condition = f"the predictor lacks the {' and the '.join(removed_inputs)}"
        measured = f"{rate:.3f}; return {score:.3f}"
        if len(removed_inputs) == 2:
            checks.check_bound(f"gives up prematurely if {condition}, > 0.1", measured, rate > 0.1)
        else:
            checks.check_bound(f"gives up prematurely if {condition}, < 0.01", measured, rate < 0.01)
        rows.append([f"Gives up prematurely if {condition}, 1 seed (%)", Quantity.from_values(100 * rate, 1)])
    return _build_tables(rows)


def _compute_visit_rates(run: Run, arm_kind: str, lesions: Sequence[str] = ()) -> np.ndarray:
    """Return the share of animals `[M, NOVELTY_EPISODE_COUNT]` that reach the end of an arm, in each episode."""
    novel_override = f"task.novel={int(arm_kind == 'novel')}"
    rates = []
    for member in range(run.config.seeds):
        signals = observe(run, novel_override, animals=400, steps=1300, lesions=lesions, member=member)
        is_at_arm_end = (signals["kind"] == ARM_KINDS.index(arm_kind)) & signals["at_end"]
        has_visited = by_episode(signals, is_at_arm_end) > 0
        rates.append(has_visited.mean(0)[:NOVELTY_EPISODE_COUNT])
    return np.array(rates)


def _measure_novelty(runs_directory: Path, checks: Checks) -> list[Table]:
    run = _train_choice_maze(runs_directory)
    novel_rates = _compute_visit_rates(run, "novel")
    empty_rates = _compute_visit_rates(run, "empty")
    lesioned_rates = _compute_visit_rates(run, "novel", lesions=["novelty"])
    first_novel_rates = novel_rates[:, 0]
    checks.check_bound(
        "explores a novel arm more often than a known empty arm",
        f"{Quantity.from_values(first_novel_rates, 3)} against {Quantity.from_values(empty_rates[:, 0], 3)}",
        first_novel_rates.min() > empty_rates[:, 0].max(),
    )
    last_novel_rates = novel_rates[:, NOVELTY_EPISODE_COUNT - 1]
    checks.check_bound(
        f"by episode {NOVELTY_EPISODE_COUNT}, that rate has fallen more than tenfold",
        Quantity.from_values(last_novel_rates, 3),
        last_novel_rates.max() < first_novel_rates.min() / 10,
    )
    novel_percents = 100 * novel_rates.mean(0)
    rows: list[Row] = [
        ["Explores a novel arm in episodes 1, 2 and 5 (%)", Quantity.from_values(novel_percents[[0, 1, 4]])],
        ["Explores a novel arm in episode 10 (%)", Quantity.from_values(novel_percents[9], 1)],
        [
            "Explores a novel arm in episode 1, lesion `novelty` (%)",
            Quantity.from_values(100 * lesioned_rates[:, 0].mean(), 1),
        ],
        ["Explores a known empty arm in episode 1 (%)", Quantity.from_values(100 * empty_rates[:, 0].mean(), 1)],
    ]
    return _build_tables(rows)


def _measure_devaluation(runs_directory: Path, checks: Checks) -> list[Table]:
    run = _train_choice_maze(runs_directory)

    def compute_avoidance(sickness: int, *lesions: str) -> np.ndarray:
        overrides = ["task.pairings=4", f"task.sickness={sickness}", "task.baited=0"]
        member_trials = _observe_first_trials(run, *overrides, lesions=lesions)
        try_rate = Quantity.from_mean_and_interval([trials["tries"].mean() for trials in member_trials], 3)
        checks.print_note(f"tries any arm, with sickness {sickness} and lesions {list(lesions)}", try_rate)
        return np.array([1 - trials["takes_wanted"].mean() for trials in member_trials])

    devalued = compute_avoidance(1)
    habitual = compute_avoidance(1, "gate")
    control = compute_avoidance(0)
    checks.check_bound("avoids the devalued outcome, >= 0.8", Quantity.from_values(devalued, 3), devalued.min() >= 0.8)
    checks.check_bound(
        "avoidance is lower with the gate lesioned", Quantity.from_values(habitual, 3), devalued.min() > habitual.max()
    )
    checks.check_bound(
        "avoidance is lower without sickness", Quantity.from_values(control, 3), devalued.min() > control.max()
    )
    rows: list[Row] = [
        ["Avoids an outcome that was paired with sickness (%)", Quantity.from_values(100 * devalued.mean())],
        ["Avoids that outcome with only its habit, lesion `gate` (%)", Quantity.from_values(100 * habitual.mean(), 1)],
        ["Control: avoids that outcome without the sickness (%)", Quantity.from_values(100 * control.mean(), 1)],
    ]
    return _build_tables(rows)


def _compute_wanted_meal_shares(run: Run, checks: Checks, lesions: Sequence[str] = ()) -> np.ndarray:
    """Return each member's share `[M]` of meals that match its drive, and print its return."""
    shares = []
    returns = []
    for member in range(run.config.seeds):
        signals = observe(run, animals=500, lesions=lesions, member=member)
        shares.append(signals["wanted"].sum() / (signals["reward"] > 0).sum())
        returns.append(signals["reward"].sum(1).mean())
    checks.print_note(f"hunger: return with lesions {list(lesions)}", Quantity.from_values(returns, 1))
    return np.array(shares)


def _measure_hunger(runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "hunger", "seeds=2")
    shares = _compute_wanted_meal_shares(run, checks)
    intact = Quantity.from_values(100 * shares)
    checks.check_bound("hunger: meals that match the drive, > 35% (chance is 25%)", intact, shares.min() > 0.35)
    lesioned = Quantity.from_values(100 * _compute_wanted_meal_shares(run, checks, lesions=["drives"]))
    rows: list[Row] = [
        ["Preset `hunger`: meals that match the drive, 2 seeds (%)", intact],
        ["Preset `hunger`: meals that match the drive, lesion `drives` (%)", lesioned],
    ]
    return _build_tables(rows)


SECTIONS = {
    "choices": _measure_choices,
    "comparison": _measure_comparison,
    "timing": _measure_giving_up,
    "novelty": _measure_novelty,
    "devaluation": _measure_devaluation,
    "hunger": _measure_hunger,
}

if __name__ == "__main__":
    run_sections("motivation", __doc__, SECTIONS)
