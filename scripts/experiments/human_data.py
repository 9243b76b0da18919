"""Compare the subject-like GEM with people: replicated findings, response times, and parameter recovery.

With `--data`, fit it to three published data sets instead, or in addition to the sections that `--only` selects.
"""

import functools
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import gemjax
from gemjax import study
from gemjax.analysis.trials import TrialSimulator
from gemjax.findings.replication import format_findings
from gemjax.fitting.data import TrialData
from gemjax.fitting.emulator import train_emulator
from gemjax.fitting.models import BehaviourModel, build_reference_models
from gemjax.fitting.result import Fit
from gemjax.runs.evaluation_request import EvaluationRequest
from gemjax.runs.run import Run
from gemjax.runtime.types import JSONObject, SettingValue
from scripts.experiments.common import train_preset
from scripts.harness import Checks, add_only_option, create_parser, record_measurement
from scripts.result_records import Quantity, Row, Table

FINDING_ROWS = (  # finding number, label, names in the finding's `figures`, scale factor, decimal places
    (1, "Accuracy at 2, 4 and 6 items (%)", ("accuracy at 2", "accuracy at 4", "accuracy at 6"), 100, 0),
    (1, "Cowan's K at 6 items", ("K at 6",), 1, 1),
    (2, "Circular SD at 1, 2, 4 and 8 items (degrees)", ("SD at 1", "SD at 2", "SD at 4", "SD at 8"), 1, 0),
    (3, "Excess reports near a neighbouring item, and near a distant item (%)", ("beside it", "far from it"), 100, 1),
    (
        4,
        "Accuracy after 1, 32 and 63 steps; for people, after 1, 6 and 12 s (%)",
        ("accuracy, short delay", "accuracy, middling delay", "accuracy, long delay"),
        100,
        0,
    ),
    (5, "Hits for the first item, the next two, and the last (%)", ("hits, first", "second and third", "last"), 100, 0),
    (6, "Gain from a retro-cue at 2 and 6 items (percentage points)", ("gain at 2", "gain at 6"), 100, 1),
    (7, "Steps to answer at 1, 3 and 6 items", ("steps at 1", "steps at 3", "steps at 6"), 1, 1),
    (
        8,
        "Changes of 60, 120 and 180 degrees that are detected (%)",
        ("detected at 60 degrees", "detected at 120 degrees", "detected at 180 degrees"),
        100,
        0,
    ),
    (9, "Error added by earlier trials (degrees)", ("added error",), 1, 0),
    (9, "Attraction to the previous trial's colour (degrees)", ("attraction",), 1, 1),
    (10, "Extra cost of a similar distractor (percentage points)", ("harm of likeness",), 100, 1),
    (10, "False alarms to n-back lures, and to other items (%)", ("false alarms to lures", "to others"), 100, 0),
    (11, "Exponent of the difference limen's growth with the interval", ("log-log slope",), 1, 2),
)
COST_TRIAL_COUNT = 4000


@dataclass(frozen=True)
class PublishedDataSet:
    """A data file of the repository oberauer/BenchmarksWM.

    Attributes:
        label: Its name in the table.
        file_name: Its name in the directory that `--data` gives.
        preset: The paradigm of the agent to fit.
        columns: The column arguments of `gemjax.fit`.
    """

    label: str
    file_name: str
    preset: str
    columns: Mapping[str, SettingValue]


CHANGE_DETECTION_DATA = PublishedDataSet(
    label="Adam et al. 2015, change detection",
    file_name="Adam.ChangeDet.dat",
    preset="change_detection",
    columns={"subject": 1, "set_size": 2, "correct": 4},
)
PUBLISHED_DATA_SETS = (
    CHANGE_DETECTION_DATA,
    PublishedDataSet(
        label="van den Berg et al. 2012, delayed estimation",
        file_name="WeijiDelayedEstimation.dat",
        preset="delayed_estimation",
        columns={"subject": 1, "set_size": 2, "error": 3},
    ),
    PublishedDataSet(
        label="Ricker et al. 2014, forgetting",
        file_name="Ricker.2014.txt",
        preset="change_detection",
        columns={"subject": "sub", "delay": "dur", "correct": "acc"},
    ),
)


@dataclass(frozen=True)
class RecoveryDesign:
    """A simulated experiment for parameter recovery.

    Attributes:
        label: Its name in the table.
        condition: The column that the experiment varies.
        levels: The values of that column.
        chance: The accuracy of a guess.
        true_parameters: For each generating model, the parameters of a typical subject.
    """

    label: str
    condition: str
    levels: tuple[float, ...]
    chance: float
    true_parameters: Mapping[str, Mapping[str, float]]


RECOVERY_DESIGNS = (
    RecoveryDesign(
        label="Set size varies, chance 1/2",
        condition="set_size",
        levels=tuple(range(1, 9)),
        chance=1 / 2,
        true_parameters={
            "gem": {"noise": 0.06, "sharing": 0.65, "lapse": 0.05},
            "slots": {"capacity": 3, "lapse": 0.05},
        },
    ),
    RecoveryDesign(
        label="Delay varies, chance 1/3",
        condition="delay",
        levels=(0, 0.5, 1, 2, 4, 8, 16, 32),
        chance=1 / 3,
        true_parameters={"gem": {"noise": 0.1, "scale": 1, "lapse": 0.05}, "exponential": {"tau": 12, "lapse": 0.2}},
    ),
)
DATA_SET_COUNT = 100
SUBJECT_COUNT = 20
TRIALS_PER_CONDITION = 100
SUBJECT_PROBIT_SD = 0.3  # the between-subject standard deviation of each parameter, on the probit scale


def _train_subject_agent(runs_directory: Path, preset: str) -> Run:
    """Return the run of a paradigm. It has the same directory and seeds as the run that `gemjax.replicate` trains."""
    return gemjax.train(gemjax.load_config(preset, "seeds=5"), runs_directory / "findings" / preset)


def _build_findings_table(findings: list[JSONObject]) -> Table:
    findings_by_number = {finding["number"]: finding for finding in findings}
    rows: list[Row] = []
    for number, label, names, scale, digits in FINDING_ROWS:
        finding = findings_by_number[number]
        agent_values = [scale * finding["figures"].get(name, np.nan) for name in names]
        human_figures = finding["people"]["figures"]
        human_values = [scale * human_figures[name] for name in names if name in human_figures]
        rows.append(
            [
                str(number),
                label,
                Quantity.from_values(agent_values, digits),
                Quantity.from_values(human_values, digits) if human_values else None,
                Quantity.from_values(sum(finding["holds"])),
                finding["origin"],
            ]
        )
    return Table(id="findings", columns=["Finding", "Measure", "GEM", "People", "Seeds, of 5", "Origin"], rows=rows)


def _measure_findings(runs_directory: Path, checks: Checks) -> list[Table]:
    findings = gemjax.replicate(runs_directory / "findings")
    print(format_findings(findings))
    replicated = [finding for finding in findings if sum(finding["holds"]) >= 4]
    checks.check_bound("findings that hold in 4 of 5 seeds, >= 9", str(len(replicated)), len(replicated) >= 9)
    not_built_in_count = sum(finding["origin"] != "built in" for finding in replicated)
    checks.check_bound(
        "of those, findings that are not built in, >= 4", str(not_built_in_count), not_built_in_count >= 4
    )
    return [_build_findings_table(findings)]


def _simulate_members(run: Run, *conditions: Mapping[str, float]) -> list[list[pd.DataFrame]]:
    """Return each member's table of new trials, for each dict of settings in `conditions`."""
    simulate = TrialSimulator(EvaluationRequest.from_run(run))
    trials_by_condition = []
    for settings in conditions:
        trials_by_condition.append([simulate(COST_TRIAL_COUNT, settings, member) for member in range(run.config.seeds)])
    return trials_by_condition


def _get_response_times(trials: pd.DataFrame) -> pd.Series:
    return trials.response_time[trials.answered]


def _average_response_times(member_trials: list[pd.DataFrame]) -> list[float]:
    return [_get_response_times(trials).mean() for trials in member_trials]


def _check_costs(
    checks: Checks, task_label: str, easy_trials: list[pd.DataFrame], hard_trials: list[pd.DataFrame]
) -> tuple[Quantity, np.ndarray]:
    """Return the highest percentage of early key presses and each member's accuracy in percent, and check them."""
    early_rates = np.array([trials.early.mean() for trials in easy_trials])
    accuracies = np.array([trials.correct.mean() for trials in easy_trials])
    checks.check_bound(
        f"{task_label}: share of trials with an early key, < 0.02",
        Quantity.from_values(early_rates, 4),
        early_rates.max() < 0.02,
    )
    checks.check_bound(f"{task_label}: accuracy, > 0.95", Quantity.from_values(accuracies, 3), accuracies.min() > 0.95)

    is_slower = []
    for easy, hard in zip(map(_get_response_times, easy_trials), map(_get_response_times, hard_trials), strict=True):
        is_slower.append(hard.mean() - easy.mean() > 3 * np.hypot(easy.sem(), hard.sem()))
    easy_times = Quantity.from_values(_average_response_times(easy_trials), 2)
    hard_times = Quantity.from_values(_average_response_times(hard_trials), 2)
    checks.check_bound(
        f"{task_label}: harder trials take more steps, by 3 standard errors",
        f"{hard_times} against {easy_times}",
        all(is_slower),
    )
    return Quantity.from_values(100 * early_rates.max(), 2), 100 * accuracies


def _measure_costs(runs_directory: Path, checks: Checks) -> list[Table]:
    standard, noisy, dissimilar_foil, similar_foil = _simulate_members(
        train_preset(runs_directory, "dms_costs", "seeds=3"),
        {},
        {"task.sensory_noise": 0.6},
        {"task.foil_similarity": 0},
        {"task.foil_similarity": 0.7},
    )
    small_sets, large_sets = _simulate_members(
        _train_subject_agent(runs_directory, "change_detection"), {"task.set_size_max": 2}, {"task.set_size_min": 4}
    )
    dms_early, dms_accuracies = _check_costs(checks, "dms_costs", standard, noisy)
    detection_early, detection_accuracies = _check_costs(checks, "change_detection", small_sets, large_sets)
    checks.print_note(
        "dms_costs: steps to answer with a foil similarity of 0",
        Quantity.from_values(_average_response_times(dissimilar_foil), 2),
    )

    def list_times(member_trials: list[pd.DataFrame]) -> Quantity:
        return Quantity.from_values(_average_response_times(member_trials), 2)

    def summarise_times(member_trials: list[pd.DataFrame]) -> Quantity:
        return Quantity.from_range(_average_response_times(member_trials), 2)

    rows: list[Row] = [
        ["Trials with an early key, worst seed (%)", dms_early, detection_early],
        ["Accuracy (%)", Quantity.from_values(dms_accuracies, 1), Quantity.from_range(detection_accuracies, 1)],
        ["Steps to answer", list_times(standard), summarise_times(small_sets)],
        ["Steps to answer with twice the sensory noise", list_times(noisy), None],
        ["Steps to answer with a foil similarity of 0.7", list_times(similar_foil), None],
        ["Steps to answer with 4 to 8 items", None, summarise_times(large_sets)],
    ]
    columns = ["Measure", "`dms_costs`, 3 seeds", "`change_detection` with 1 or 2 items, 5 seeds"]
    return [Table(id="costs", columns=columns, rows=rows)]


def _predict_estimation_errors(runs_directory: Path, parameters: JSONObject) -> np.ndarray:
    """Return the circular SDs in degrees at 1, 2, 4 and 8 items that fitted `parameters` give in delayed estimation."""
    overrides = {f"agent.items.{name}": parameters[name]["mean"] for name in ("noise", "sharing")}
    trials = study.play_trials(_train_subject_agent(runs_directory, "delayed_estimation"), overrides, episodes=30_000)
    resultant_lengths = np.cos(trials.error).groupby(trials.set_size).mean()[[1, 2, 4, 8]]
    return np.rad2deg(np.sqrt(-2 * np.log(resultant_lengths.to_numpy())))


def measure_fits(runs_directory: Path, checks: Checks, data_directory: Path) -> list[Table]:
    """Return the tables of GEM's fits to `PUBLISHED_DATA_SETS`.

    Args:
        runs_directory: The directory of reusable runs.
        checks: Receives the bounds.
        data_directory: The directory that contains the data files.
    """
    fit_rows: list[Row] = []
    prediction_rows: list[Row] = []
    for data_set in PUBLISHED_DATA_SETS:
        run = _train_subject_agent(runs_directory, data_set.preset)
        start_time = time.monotonic()
        fit = gemjax.fit(run, data_directory / data_set.file_name, **data_set.columns)
        seconds = time.monotonic() - start_time
        print(fit)

        summary = fit.to_dict()
        gem = summary["models"]["gem"]
        leads = {name: model["against_gem"] for name, model in summary["models"].items() if name != "gem"}
        best_name, best_lead = max(leads.items(), key=lambda item: item[1]["mean"])
        lead = Quantity(values=(best_lead["mean"],), interval=(best_lead["low"], best_lead["high"]), digits=4)
        checks.check_bound(
            f"{data_set.file_name}: lead of the best other model, <= 0.01 nats", lead, best_lead["mean"] <= 0.01
        )
        checks.check_bound("seconds to fit, < 120", f"{seconds:.0f}", seconds < 120)
        fit_rows.append(
            [
                data_set.label,
                Quantity.from_values(summary["subjects"]),
                Quantity.from_values(seconds),
                Quantity.from_values(gem["held_out_log_likelihood"], 4),
                best_name,
                lead,
            ]
        )
        if data_set is CHANGE_DETECTION_DATA:
            predicted = Quantity.from_values(_predict_estimation_errors(runs_directory, gem["parameters"]))
            prediction_rows.append(["GEM with the `noise` and `sharing` fitted to change detection", predicted])

    fit_columns = ["Data", "Subjects", "Seconds", "GEM's log-likelihood", "Best other model", "Its lead over GEM"]
    prediction_columns = ["Delayed estimation", "Circular SD at 1, 2, 4 and 8 items (degrees)"]
    return [
        Table(id="fits", columns=fit_columns, rows=fit_rows),
        Table(id="prediction", columns=prediction_columns, rows=prediction_rows),
    ]


def _simulate_data_set(
    model: BehaviourModel, parameters: Mapping[str, float], design: RecoveryDesign, rng: np.random.Generator
) -> TrialData:
    """Return the trials of `SUBJECT_COUNT` subjects, whose parameters vary around `parameters`."""
    mean_probits = [bounds.to_probit(parameters[name]) for name, bounds in model.parameter_ranges.items()]
    subject_probits = rng.normal(mean_probits, SUBJECT_PROBIT_SD, (SUBJECT_COUNT, len(mean_probits)))
    correct_probabilities = model.compute_probabilities(subject_probits, design.chance)[..., 1]
    subjects, level_indices, _ = np.indices((*correct_probabilities.shape, TRIALS_PER_CONDITION)).reshape(3, -1)
    is_correct = rng.random(len(subjects)) < correct_probabilities[subjects, level_indices]
    levels = np.array(design.levels)[level_indices]
    return TrialData.from_columns({"subject": subjects, design.condition: levels, "correct": is_correct})


def _fit_simulated_data(run: Run, design: RecoveryDesign, rng: np.random.Generator) -> dict[str, list[Fit]]:
    """Return the fits to `DATA_SET_COUNT` simulated data sets, for each generating model."""
    template = TrialData.from_columns({design.condition: np.repeat(design.levels, 3), "correct": True})
    gem_model = train_emulator(EvaluationRequest.from_run(run, member=0), template, "latest")
    models = {"gem": gem_model} | build_reference_models(template)
    fits_by_model: dict[str, list[Fit]] = {}
    for model_name, parameters in design.true_parameters.items():
        fits_by_model[model_name] = []
        for _ in range(DATA_SET_COUNT):
            data = _simulate_data_set(models[model_name], parameters, design, rng)
            fits_by_model[model_name].append(Fit.from_agent_model(gem_model, data, design.chance))
    return fits_by_model


def _measure_recovery(runs_directory: Path, checks: Checks) -> list[Table]:
    run = _train_subject_agent(runs_directory, "change_detection")
    rng = np.random.default_rng(0)
    rows: list[Row] = []
    for design in RECOVERY_DESIGNS:
        for model_name, fits in _fit_simulated_data(run, design, rng).items():
            prefix = f"{design.label}, generated by {model_name}"
            parameters = design.true_parameters[model_name]
            coverage_counts = []
            for name, true_value in parameters.items():
                estimates = [fit.models[model_name].parameters[name] for fit in fits]
                count = sum(estimate["low"] <= true_value <= estimate["high"] for estimate in estimates)
                checks.check_bound(f"{prefix}: intervals that contain the true {name}, >= 88", str(count), count >= 88)
                coverage_counts.append(count)
            selected_count = sum(fit.best == model_name for fit in fits)
            checks.check_bound(f"{prefix}: times selected, >= 80", str(selected_count), selected_count >= 80)
            rows.append(
                [
                    design.label,
                    f"`{model_name}`",
                    ", ".join(parameters),
                    Quantity.from_values(coverage_counts),
                    Quantity.from_values(selected_count),
                ]
            )
    columns = ["Design", "Generating model", "Parameters", "Intervals that contain the true value", "Times selected"]
    return [Table(id="recovery", columns=columns, rows=rows)]


SECTIONS = {"findings": _measure_findings, "costs": _measure_costs, "recovery": _measure_recovery}


def main() -> None:
    """Run the selected sections."""
    parser = create_parser(__doc__)
    add_only_option(parser, SECTIONS)
    file_names = ", ".join(data_set.file_name for data_set in PUBLISHED_DATA_SETS)
    parser.add_argument("--data", type=Path, metavar="DIRECTORY", help=f"the directory that contains {file_names}")
    args = parser.parse_args()
    checks = Checks()
    default_section_names = [] if args.data else list(SECTIONS)
    for name in args.only or default_section_names:
        record_measurement(f"human_data/{name}", functools.partial(SECTIONS[name], args.runs, checks))
    if args.data:
        record_measurement("human_data/fits", functools.partial(measure_fits, args.runs, checks, args.data))
    checks.exit_with_status()


if __name__ == "__main__":
    main()
