"""The section on accuracy and response time, for tasks whose trials end with a key press."""

import xarray as xr

from gemjax.analysis import behaviour, figures
from gemjax.reports.page import ReportSection

MIN_RESPONSE_TIME_RATIO = 1.1  # the longest mean must exceed this multiple of the shortest to get a panel


def build_condition_section(data: xr.Dataset, name: str, xlabel: str, has_summary: bool = True) -> ReportSection:
    """Return a section with accuracy for each value of a label, and with response time if that varies.

    Args:
        data: A recording from `gemjax.record`.
        name: The name of a scalar label.
        xlabel: The label of the figure's x axis.
        has_summary: Whether to add the accuracies at the lowest and highest values to the page's summary.
    """
    table = behaviour.by_condition(data, name)
    accuracy = table["accuracy"]
    mean_times = table["response_time"]["mean"]
    condition = name.replace("_", " ")

    curves = {"accuracy": accuracy}
    caption = f"Accuracy at each {condition}"
    if mean_times.max() > MIN_RESPONSE_TIME_RATIO * mean_times.min():
        curves["response time (steps)"] = table["response_time"]
        caption = f"Accuracy and response time at each {condition}"
    elif mean_times.notna().any():
        caption += f"; answers take about {mean_times.mean():.1f} steps throughout"
    caption += ". Bands are 95% intervals over episodes."

    def describe_row(index: int) -> str:
        return f"{accuracy['mean'].iloc[index]:.0%} at {condition} {accuracy.index[index]:g}"

    summary_sentence = ""
    if has_summary and len(accuracy) > 1:
        summary_sentence = f"Accuracy is {describe_row(0)}, and {describe_row(-1)}."
    return ReportSection(f"By {condition}", caption, figures.plot_curves(curves, xlabel), summary_sentence)
