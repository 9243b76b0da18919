"""Training progress on stderr: a bar on a terminal, and plain lines elsewhere."""

import time

from tqdm import tqdm

from gemjax.runs.console import is_stderr_terminal, print_progress
from gemjax.storage.atomic_writes import LogLine

MIN_SECONDS_BETWEEN_LINES = 2.0
MIN_ELAPSED_SECONDS = 1e-9  # avoids a division by zero
BAR_FORMAT = "{percentage:3.0f}%|{bar}| {desc}"


def compute_metric_mean(lines: list[LogLine], name: str) -> float | None:
    """Average one metric over log lines.

    Args:
        lines: The lines, typically one for each member.
        name: The name of the metric.

    Returns:
        The mean over the lines in which the metric is present and not None, or None if there are no such lines.
    """
    values = [line[name] for line in lines if line.get(name) is not None]
    return sum(values) / len(values) if values else None


class ProgressReporter:
    """Prints the step, the speed, the remaining time and the latest scores.

    Steps are counted per member, but the speed in steps/s is the total over all members.
    """

    def __init__(self, start_step: int, total_steps: int, member_count: int, is_shown: bool) -> None:
        """Start the timer, and show the bar if stderr is a terminal.

        Args:
            start_step: The step at which training starts or resumes.
            total_steps: The step at which training ends.
            member_count: The number of members that train together.
            is_shown: Whether to print anything.
        """
        self._start_step = start_step
        self._total_steps = total_steps
        self._member_count = member_count
        self._is_shown = is_shown
        self._start_time = time.monotonic()
        self._last_print_time = 0.0
        self._score_text = ""
        has_bar = is_shown and is_stderr_terminal()
        self._bar = tqdm(total=total_steps, initial=start_step, bar_format=BAR_FORMAT, disable=not has_bar)

    def report_step(self, step: int, lines: list[LogLine]) -> None:
        """Update the bar or, without one, print a line if there are new metrics.

        Lines are at least `MIN_SECONDS_BETWEEN_LINES` apart, except for that of the last step.

        Args:
            step: The current step, which is greater than `start_step`.
            lines: The metrics that were logged at this step. If there are none, the previous scores are kept.
        """
        if lines:
            self._score_text = _format_scores(lines)
        now = time.monotonic()
        text = self._format_progress(step, now)
        if not self._bar.disable:
            self._bar.n = step
            self._bar.set_description_str(text)
            return
        is_line_due = now - self._last_print_time >= MIN_SECONDS_BETWEEN_LINES or step == self._total_steps
        if self._is_shown and lines and is_line_due:
            print_progress(text)
            self._last_print_time = now

    def _format_progress(self, step: int, now: float) -> str:
        elapsed_seconds = max(now - self._start_time, MIN_ELAPSED_SECONDS)
        steps_per_second = (step - self._start_step) / elapsed_seconds
        remaining_time = tqdm.format_interval((self._total_steps - step) / steps_per_second)
        return (
            f"step {step:,}/{self._total_steps:,}  {steps_per_second * self._member_count:,.0f} steps/s  "
            f"{remaining_time} left{self._score_text}"
        )

    def close(self) -> None:
        """Close the bar."""
        self._bar.close()


def _format_scores(lines: list[LogLine]) -> str:
    """Return the mean return and accuracy as text, with the reward per step if no episode has ended."""
    templates = {"return": "  return {:.4g}", "accuracy": "  accuracy {:.1%}"}
    if compute_metric_mean(lines, "return") is None:
        templates["reward_per_step"] = "  reward per step {:.4g}"
    means = {name: compute_metric_mean(lines, name) for name in templates}
    return "".join(templates[name].format(mean) for name, mean in means.items() if mean is not None)
