"""The result of a fit, and its JSON and text forms."""

from dataclasses import dataclass
from typing import Self

from gemjax.config.formatting import format_table
from gemjax.evaluation.intervals import compute_clustered_interval
from gemjax.fitting.data import FOLD_COUNT, TrialData
from gemjax.fitting.models import BehaviourModel, build_reference_models
from gemjax.fitting.population import PopulationEstimate, estimate_population
from gemjax.runtime.errors import InputError
from gemjax.runtime.types import JSONObject

AGENT_MODEL_NAME = "gem"


def check_fit_inputs(data: TrialData, chance: float) -> None:
    """Check that models can be fitted to `data` with this chance level.

    Args:
        data: The subjects' trials.
        chance: The accuracy of a guess.

    Raises:
        InputError: If `chance` is outside [0, 1), or `data` is accuracy data with only one condition.
    """
    if not 0 <= chance < 1:
        raise InputError(f"chance: {chance} is out of range: it must be at least 0 and below 1.")
    if not data.is_circular and not data.varied_conditions:
        raise InputError("a fit to accuracy needs two different delays or set sizes, and these trials have one.")


@dataclass(frozen=True)
class Fit:
    """The agent and the reference models, fitted to the same trials.

    `print(fit)` shows the same tables as the command `gemjax fit`.

    Attributes:
        data: The trials, as counts by subject, condition and outcome.
        chance: The accuracy of a guess. It is unused for angular errors.
        models: Each model's estimate, by name. The agent's name is `gem`.
    """

    data: TrialData
    chance: float
    models: dict[str, PopulationEstimate]

    @classmethod
    def from_agent_model(cls, agent_model: BehaviourModel, data: TrialData, chance: float) -> Self:
        """Fit the agent's model and the reference models.

        Args:
            agent_model: The model to report as `gem`.
            data: The subjects' trials.
            chance: The accuracy of a guess.

        Returns:
            The estimates of all models.
        """
        models = {AGENT_MODEL_NAME: agent_model} | build_reference_models(data)
        estimates = {name: estimate_population(model, data, chance) for name, model in models.items()}
        return cls(data=data, chance=chance, models=estimates)

    @property
    def best(self) -> str:
        """The name of the model with the highest held-out log-likelihood."""
        return max(self.models, key=lambda name: self.models[name].held_out_log_likelihood.sum())

    def to_dict(self) -> JSONObject:
        """Return the result as the JSON object that `gemjax fit --json` prints."""
        data = self.data
        return {
            "subjects": len(data.subject_names),
            "trials": int(data.counts.sum()),
            "skipped": data.skipped_count,
            "filtered": data.filtered_count,
            "columns": data.read_summary.columns,
            "dropped": data.read_summary.dropped_counts,
            "mean_score": data.mean_score,
            "chance": None if data.is_circular else self.chance,
            "best": self.best,
            "models": {name: self._summarise_estimate(estimate) for name, estimate in self.models.items()},
        }

    def lead(self) -> str:
        """Return a short description of the data: the numbers of trials and subjects, and the mean score."""
        data = self.data
        subject_count = len(data.subject_names)
        subjects = f"{subject_count:,} subjects" if subject_count > 1 else "one subject"
        text = f"{data.counts.sum():,.0f} trials of {subjects}"
        if data.varied_conditions:
            text += ", by " + " and ".join(data.varied_conditions).replace("_", " ")
        if data.filtered_count:
            text += f"; the filter excluded {data.filtered_count:,}"
        if data.skipped_count:
            text += f"; {data.skipped_count:,} with a missing value were skipped"
        if data.is_circular:
            return f"{text}. The mean absolute error is {data.mean_score:.1f} degrees."
        return f"{text}. {data.mean_score:.1%} are correct. Chance is {self.chance:.1%}."

    def comparison(self) -> list[list[str]]:
        """Return a table of each model's held-out log-likelihood per trial, and its difference from the agent's.

        The table is a list of rows of strings. The first row is the header.
        """
        rows = [["model", f"held-out nats per trial, {FOLD_COUNT} folds", "against gem", "95% interval over subjects"]]
        for name, summary in self.to_dict()["models"].items():
            difference = summary["against_gem"]
            difference_cell = ""
            interval_cell = ""
            if name != AGENT_MODEL_NAME:
                difference_cell = f"{difference['mean']:+.4f}"
                if difference["low"] is not None:
                    interval_cell = f"{difference['low']:+.4f} to {difference['high']:+.4f}"
            rows.append([name, f"{summary['held_out_log_likelihood']:.4f}", difference_cell, interval_cell])
        return rows

    def parameters(self) -> list[list[str]]:
        """Return a table of each model's parameters for a typical subject, with their 95% intervals.

        The table is a list of rows of strings. The first row is the header.
        """
        rows = [["model", "parameter", "typical subject", "95% interval"]]
        for model_name, estimate in self.models.items():
            for parameter_name, interval in estimate.parameters.items():
                interval_cell = f"{interval['low']:.3g} to {interval['high']:.3g}"
                rows.append([model_name, parameter_name, f"{interval['mean']:.3g}", interval_cell])
        return rows

    def __str__(self) -> str:
        tables = [self.data.read_summary.build_table(), self.comparison(), self.parameters()]
        formatted_tables = [format_table(table) for table in tables if table]
        return "\n\n".join([self.lead(), *formatted_tables])

    def _summarise_estimate(self, estimate: PopulationEstimate) -> JSONObject:
        """Return one entry of `models` in the result of `to_dict`."""
        trial_counts = self.data.counts.sum(axis=(1, 2))
        differences = estimate.held_out_log_likelihood - self.models[AGENT_MODEL_NAME].held_out_log_likelihood
        by_subject = {}
        for index, subject in enumerate(self.data.subject_names):
            by_subject[subject] = {name: float(values[index]) for name, values in estimate.subject_parameters.items()}
        return {
            "parameters": estimate.parameters,
            "held_out_log_likelihood": float(estimate.held_out_log_likelihood.sum() / trial_counts.sum()),
            "against_gem": compute_clustered_interval(differences, trial_counts),
            "by_subject": by_subject,
        }
