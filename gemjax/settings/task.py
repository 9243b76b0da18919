"""Base classes and value ranges for the settings of tasks."""

from typing import Annotated

from pydantic import Field

from gemjax.settings.base import TRACED, SettingConflictError, Settings, Weight

Duration = Annotated[int, Field(ge=1, le=1_000_000), TRACED]
"""A traced count of at least 1, usually of steps."""
Delay = Annotated[int, Field(ge=0, le=1_000_000), TRACED]
"""A traced number of steps that may be 0."""

DEFAULT_HORIZON = 1000
"""The episode length that is assumed for a task that declares none. It does not end episodes."""


class TaskSettings(Settings):
    """The task: an environment and its parameters."""

    id: str
    """An id registered with gymnax, `gymnasium/` followed by a Gymnasium id, or `SUITE/ID` for a task of a benchmark
    suite. `gemjax list tasks` and `gemjax list SUITE` print the ids."""

    def get_max_episode_steps(self) -> float:
        """Return the maximum number of steps in an episode. Every subclass must implement this."""
        raise NotImplementedError

    def has_pixels(self) -> bool:
        """Return whether the observation of a built-in task includes pixels. The default is false."""
        return False

    def get_input_files(self) -> dict[str, str]:
        """Return the absolute path of each file that the task reads, by dotted key. A run stores copies of them."""
        return {}


class TrialSettings(TaskSettings):
    """A task that consists of trials, each of which ends with a key press."""

    reward_correct: float = 1.0
    """Reward for pressing the correct key."""
    reward_error: float = 0.0
    """Reward for pressing a wrong key, or for a timeout."""
    early_cost: Weight = 0.0
    """Penalty for each key press before an answer is due."""
    time_cost: Weight = 0.0
    """Penalty for each step on which an answer is due but is not given."""

    def check_range(self, name: str) -> None:
        """Check that the setting `{name}_max` is at least `{name}_min`.

        Args:
            name: The common prefix of the two settings, such as `delay`.

        Raises:
            SettingConflictError: If the maximum is below the minimum.
        """
        maximum = getattr(self, f"{name}_max")
        minimum = getattr(self, f"{name}_min")
        if maximum < minimum:
            raise SettingConflictError(
                f"{name}_max", f"{maximum} is below task.{name}_min. The nearest valid value is {minimum}."
            )
