"""Settings of the standard working-memory paradigms."""

from typing import Annotated, ClassVar, Self, override

from pydantic import Field, model_validator

from gemjax.settings.base import INT32_MAX, TRACED, Fraction, SettingConflictError
from gemjax.settings.task import Delay, Duration, TaskSettings, TrialSettings

RING_POSITION_COUNT = 8
"""The number of positions on the ring at which a paradigm can show an item."""

SetSize = Annotated[int, Field(ge=1, le=RING_POSITION_COUNT), TRACED]
"""A traced number of items, at most one for each position on the ring."""
Degrees = Annotated[float, Field(ge=0, le=180)]
"""An angular distance on the colour wheel, in degrees."""
WheelColourCount = Annotated[int, Field(ge=RING_POSITION_COUNT + 1, le=64)]
"""A number of colours that is large enough for the longest list and a probe that is not in the list."""


class ParadigmSettings(TrialSettings):
    """A paradigm: a task whose trials start with a fixation point and end with a probe."""

    RANGE_NAMES: ClassVar[tuple[str, ...]] = ()
    """For each `NAME` here, validation checks that the setting `NAME_max` is at least `NAME_min`."""

    trials: Annotated[int, Field(ge=1, le=100_000)] = 1
    """Number of trials in an episode. The agent's memory is not cleared between them."""
    fixation_steps: Duration = 1
    """Number of steps for which the fixation point is shown before each trial."""
    response_steps: Duration = 10
    """Number of steps for which the probe is shown before the trial times out."""

    @model_validator(mode="after")
    def _check_ranges_and_length(self) -> Self:
        for name in self.RANGE_NAMES:
            self.check_range(name)
        if self.get_max_episode_steps() > INT32_MAX:
            raise SettingConflictError(
                "trials", f"an episode could take more than {INT32_MAX:,} steps. Use fewer or shorter trials."
            )
        return self

    def longest_trial(self) -> float:
        """Return the maximum number of steps between the fixation point and the probe. Override this in a subclass."""
        return 0

    @override
    def get_max_episode_steps(self) -> float:
        return self.trials * (self.fixation_steps + self.longest_trial() + self.response_steps)


class SetSettings(ParadigmSettings):
    """A paradigm in which the agent remembers a set of colours over a delay."""

    RANGE_NAMES: ClassVar[tuple[str, ...]] = ("set_size", "delay")

    set_size_min: SetSize = 1
    """Minimum number of items in a trial."""
    set_size_max: SetSize = RING_POSITION_COUNT
    """Maximum number of items in a trial. Each trial samples its set size uniformly."""
    sample_steps: Duration = 1
    """Number of steps for which an item is shown."""
    delay_min: Delay = 1
    """Minimum duration of the blank delay, in steps."""
    delay_max: Delay = 6
    """Maximum duration of the blank delay, in steps. Each trial samples its delay uniformly."""

    @override
    def longest_trial(self) -> float:
        return self.sample_steps + self.delay_max


class ChangeDetectionSettings(SetSettings):
    """Change detection: report whether the colour at the probed position has changed."""

    RANGE_NAMES: ClassVar[tuple[str, ...]] = (*SetSettings.RANGE_NAMES, "change")

    change_min: Degrees = 90.0
    """Minimum size of a change, in degrees on the colour wheel."""
    change_max: Degrees = 180.0
    """Maximum size of a change, in degrees. Half of the trials have a change, whose size is sampled uniformly."""
    distracted: Fraction = 0.0
    """Fraction of trials with a distractor: a random colour at the centre for one step, before the delay."""

    @override
    def longest_trial(self) -> float:
        distractor_steps = 1
        return super().longest_trial() + distractor_steps


class RetroCueSettings(ChangeDetectionSettings):
    """Retro-cue: change detection in which a cue during the delay may mark the position that will be probed."""

    cued: Fraction = 0.5
    """Fraction of trials with a cue. The other trials show a blank screen instead."""
    cue_steps: Duration = 10
    """Number of steps from the cue to the probe."""

    @override
    def longest_trial(self) -> float:
        return super().longest_trial() + self.cue_steps


class DelayedEstimationSettings(SetSettings):
    """Delayed estimation: report the colour that was at the probed position, as an angle on the colour wheel."""

    tolerance: Degrees = 30.0
    """Maximum error that counts as a correct answer, in degrees. It does not affect the reward."""


class SerialRecognitionSettings(SetSettings):
    """Serial recognition: report whether the probe's colour was in a list."""

    set_size_max: SetSize = 6
    """Maximum number of items in a trial. Each trial samples its set size uniformly."""
    sample_steps: Duration = 2
    """Number of steps for which each item is shown."""
    colours: WheelColourCount = 9
    """Number of evenly spaced colours from which the list and the probe are sampled. The colour wheel is rotated
    randomly on each trial."""

    @override
    def longest_trial(self) -> float:
        return self.set_size_max * self.sample_steps + self.delay_max


class NBackSettings(ParadigmSettings):
    """N-back: report whether each colour in a stream matches the colour `back` items earlier."""

    trials: Annotated[int, Field(ge=1, le=100_000)] = 16
    """Number of items in an episode. The first `back` items cannot be matches."""
    response_steps: Duration = 8
    """Number of steps for which each item is shown, even if the agent answers earlier."""
    back: Annotated[int, Field(ge=1, le=RING_POSITION_COUNT - 1), TRACED] = 2
    """The n of n-back: each item is compared with the item this many positions earlier."""
    matches: Fraction = 0.5
    """Fraction of items that match. The remaining items have any of the other colours."""
    colours: Annotated[int, Field(ge=2, le=64)] = 6
    """Number of evenly spaced colours from which the items are sampled."""


class BisectionSettings(ParadigmSettings):
    """Temporal bisection: report whether an interval was closer to a short or to a long anchor duration."""

    short: Duration = 4
    """Duration of the short anchor of the first pair, in steps."""
    ratio: Annotated[float, Field(ge=1.1, le=100)] = 3.0
    """Ratio of the long anchor to the short anchor. Intervals are sampled log-uniformly between the two."""
    ranges: SetSize = 3
    """Number of anchor pairs, each twice as long as the previous one. The probe shows which pair applies."""

    @override
    def longest_trial(self) -> float:
        return round(self.short * self.ratio * 2 ** (self.ranges - 1))


PARADIGM_SETTINGS: dict[str, type[TaskSettings]] = {
    "ChangeDetection-gemjax": ChangeDetectionSettings,
    "DelayedEstimation-gemjax": DelayedEstimationSettings,
    "SerialRecognition-gemjax": SerialRecognitionSettings,
    "RetroCue-gemjax": RetroCueSettings,
    "NBack-gemjax": NBackSettings,
    "Bisection-gemjax": BisectionSettings,
}
"""The schema of each built-in paradigm, by task id."""
