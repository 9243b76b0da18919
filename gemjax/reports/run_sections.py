"""The sections of a report on one run, selected by its task and its agent."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import jax
import xarray as xr
from matplotlib.figure import Figure

from gemjax.analysis.annotations import mark_phases
from gemjax.analysis.behaviour import through_trial
from gemjax.analysis.coding import time_cells
from gemjax.analysis.figures import plot_curves, plot_learning, plot_recall, plot_time_cells, plot_varied
from gemjax.analysis.probing import build_probe
from gemjax.analysis.recording import record
from gemjax.config.formatting import to_yaml
from gemjax.config.redaction import redact_config
from gemjax.evaluation.formatting import EvaluationResult, select_reward_metric
from gemjax.evaluation.intervention import list_lesion_names
from gemjax.fitting.figures import plot_fit
from gemjax.fitting.result import Fit
from gemjax.memory.templates import read as read_templates
from gemjax.reports.animation import animate_episode
from gemjax.reports.comparison import (
    add_chance_line,
    build_learning_sections,
    build_score_section,
    compute_episode_budget,
    get_shared_chance_level,
)
from gemjax.reports.page import ReportSection
from gemjax.reports.tasks.registry import get_family_report
from gemjax.runs.evaluation import vary
from gemjax.runs.evaluation_request import EvaluationRequest
from gemjax.runs.run import Run
from gemjax.tasks.adapters.task import Task

MAX_REPORTED_STEPS = 2000  # recorded from each episode
MAX_REPORTED_IMAGE_VALUES = 2**27  # the observation values in the recording, if the task has images
MAX_LISTED_TEMPLATES = 12
RECORDING_STEP_BUDGET = 45_000
LESION_STEP_BUDGET = 22_000  # for each lesion
OMITTED_LESIONS = ("actor", "experience")
SIGNAL_DESCRIPTIONS = {
    "ambiguity": "ambiguity is the entropy of the belief about the attended place, before looking",
    "cycles": "cycles are the imagined steps before each action",
    "dopamine": "dopamine is the error in predicted value",
    "surprise": "surprise is the templates' prediction error",
}


@dataclass(frozen=True)
class RunReport:
    """The report on one member of a run.

    Attributes:
        run: The run, fixed at one checkpoint by `Run.held_at`.
        member: The index of the member to analyse. The score and the learning curves cover all members.
    """

    run: Run
    member: int

    @functools.cached_property
    def recording(self) -> xr.Dataset:
        """The recording of the member that all sections share."""
        step_count = min(int(self.run.config.task.get_max_episode_steps()), MAX_REPORTED_STEPS)
        episode_count = compute_episode_budget(self.run, RECORDING_STEP_BUDGET)
        if self.task.spec.images:
            step_budget = MAX_REPORTED_IMAGE_VALUES // self.task.spec.observation_size
            step_count = min(step_count, step_budget)
            episode_count = min(episode_count, step_budget // step_count)
        return record(self.run, episodes=episode_count, steps=step_count, member=self.member)

    @property
    def task(self) -> Task:
        """The run's task."""
        return self.run.initialiser.task

    def build_sections(self, compute_fit: Callable[[], Fit] | None, delay_label: str) -> Iterator[ReportSection]:
        """Yield the sections in page order, with phases and the chance level marked on their figures.

        Args:
            compute_fit: A function that fits the member to the user's trials, or None to omit the fit.
            delay_label: The label of the delay axis in the figure of the fit.
        """
        chance_level = get_shared_chance_level({"": self.run})
        for section in self._build_unannotated_sections(compute_fit, delay_label):
            if isinstance(section.body, Figure) and mark_phases(section.body, self.recording):
                section = replace(section, caption=f"{section.caption} The strip shows the most common phase.")
            if section.is_agent_data:
                section = add_chance_line(section, chance_level)
            yield section

    def _build_unannotated_sections(
        self, compute_fit: Callable[[], Fit] | None, delay_label: str
    ) -> Iterator[ReportSection]:
        family = get_family_report(self.task)
        yield build_score_section({self.run.path.resolve().name: self.run})
        if family.is_scored:
            yield from build_learning_sections({"": self.run})
            yield from self._build_lesion_sections()
        else:
            yield from family.build_sections(self)
        caption = "The first steps of one episode, with the agent's state and its policy."
        yield ReportSection("An episode", caption, animate_episode(self.recording, self.task))
        if compute_fit:
            yield from _build_fit_sections(compute_fit(), delay_label)
        if "recall_attention" in self.recording:
            caption = "The earlier steps that each head of episodic memory read, on each step of one episode."
            yield ReportSection("What was recalled when", caption, plot_recall(self.recording))
        if "templates" in self.recording:
            yield self._build_template_section()
        if family.is_scored:
            yield from family.build_sections(self)
            yield from self._build_signal_sections()
            yield from self._build_time_cell_sections()
        yield ReportSection("Config", "Every setting of the run.", to_yaml(redact_config(self.run.config)))

    def _build_lesion_sections(self) -> Iterator[ReportSection]:
        """Yield the section with the score under each lesion, if the agent has any part to disable."""
        lesions = [name for name in list_lesion_names(self.run.config, self.task) if name not in OMITTED_LESIONS]
        if not lesions:
            return
        episode_count = compute_episode_budget(self.run, LESION_STEP_BUDGET)
        results = vary(self.run, {"lesion": ["none", *lesions]}, episodes=episode_count, member=self.member)
        metric = "accuracy" if self.task.has_trials else select_reward_metric(results)
        caption = "The score with one part disabled, and no retraining. Lines are 95% intervals over episodes."
        if self.task.has_trials:
            caption += " A timeout counts as an error."
        summary_sentence = _summarise_lesions(lesions, results, metric)
        yield ReportSection("Lesions", caption, plot_varied(results, metric), summary_sentence)

    def _build_template_section(self) -> ReportSection:
        """Return the table of templates at the end of the first recorded episode, which is run again to get them."""
        step_count = int(self.recording.live[0].sum())
        request = EvaluationRequest.from_run(self.run, member=self.member)
        run_probe = build_probe(request, env_count=1, step_count=step_count, checkpoint="latest")
        memory, _, _ = run_probe(0)
        template_state = jax.tree.map(lambda leaf: leaf[0], memory["templates"])
        rows = [[str(template)] for template in read_templates(template_state)[:MAX_LISTED_TEMPLATES]]
        caption = "The templates that were correct most often in the episode above. Numbers are features of the fovea."
        return ReportSection("Templates", caption, [["rule"], *rows])

    def _build_signal_sections(self) -> Iterator[ReportSection]:
        """Yield the sections on the agent's scalar signals, over an episode and over training."""
        data = self.recording
        if "templates" in data:
            data = data.assign(surprise=data.templates[..., -1])
        signals = [name for name in SIGNAL_DESCRIPTIONS if name in data]
        curves = {name: through_trial(data, name) for name in [*signals, "value"]}
        has_several_trials = data.trial_end.sum("time").max() > 1
        if has_several_trials and "trial" not in data.coords:
            curves = {"accuracy": through_trial(data, "correct")} | curves
        descriptions = [SIGNAL_DESCRIPTIONS[name] for name in signals]
        descriptions.append("value is the critic's estimate")
        caption = f"Means and 95% intervals over the episodes that have not ended: {'; '.join(descriptions)}."
        yield ReportSection("Through an episode", caption, plot_curves(curves, "step"))

        logged_signals = [name for name in ("ambiguity", "cycles") if name in signals]
        if logged_signals and self.run.metrics:
            caption = "The same signals during training. Cycles decrease as a habit forms."
            yield ReportSection("Through training", caption, plot_learning({"": self.run}, logged_signals))

    def _build_time_cell_sections(self) -> Iterator[ReportSection]:
        """Yield a section for each of the layers `timeline` and `hidden` that has more than one time cell."""
        for layer in ("timeline", "hidden"):
            if layer not in self.recording:
                continue
            cells = time_cells(self.recording, layer)
            if len(cells) > 1:
                caption = (
                    f"Units of {layer} with a reliable time course, sorted on half the episodes and shown for the rest."
                )
                yield ReportSection("Time cells", caption, plot_time_cells(cells))


def _summarise_lesions(lesions: Sequence[str], results: Sequence[EvaluationResult], metric: str) -> str:
    """Return a sentence that lists the lesions whose interval is entirely below that of the intact `results[0]`."""
    intact_score, *lesion_scores = (result[metric] for result in results)
    harmful_lesions = [
        lesion
        for lesion, score in zip(lesions, lesion_scores, strict=True)
        if score and intact_score and score["high"] < intact_score["low"]
    ]
    if not harmful_lesions:
        return "No lesion clearly lowers the score."
    return f"The score is lower with a lesion of {', or of '.join(harmful_lesions)}."


def _build_fit_sections(fit: Fit, delay_label: str) -> Iterator[ReportSection]:
    """Yield the figure of the user's trials, the comparison of models and the fitted parameters."""
    sampling_unit = "subjects" if len(fit.data.subject_names) > 1 else "trials"
    yield ReportSection(
        title="Your data",
        caption=f"{fit.lead()} Vertical lines are 95% intervals over {sampling_unit}. Curves are the fitted models.",
        body=plot_fit(fit, delay_label),
        summary_sentence=f"Your trials are best predicted by {fit.best}.",
        is_agent_data=False,
    )
    yield ReportSection("The fit", "The log-likelihood of held-out trials. Higher is better.", fit.comparison())
    caption = "Intervals are of the population's centre, by profile likelihood."
    yield ReportSection("Fitted parameters", caption, fit.parameters())
