"""Settings of the faculties that gemjax adds to GEM. A config has one of these groups only if it sets a key in it."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self, override

from pydantic import Field

from gemjax.runtime.types import SettingValue
from gemjax.settings.base import FacultySettings, PositiveFloat, Weight

if TYPE_CHECKING:
    from gemjax.settings.task_spec import TaskSpec

MAX_SYMBOLS = 64

ChannelCount = Annotated[int, Field(ge=1, le=1024)]
"""The number of features in a vector that a faculty stores."""


def _has_few_symbols(spec: "TaskSpec") -> bool:
    """Return whether the observation is entirely discrete, with at most `MAX_SYMBOLS` symbols in total."""
    return 0 < sum(spec.symbol_counts) <= MAX_SYMBOLS


class EpisodicSettings(FacultySettings):
    """Episodic memory: a buffer of the episode's surprising steps, read by content, by lag and by order."""

    MAX_DEFAULT_SPAN: ClassVar = 192
    LONG_EPISODE_SPAN: ClassVar = 64
    MAX_DEFAULT_TABLE_SPAN: ClassVar = 512
    DEFAULT_SIZES: ClassVar = {"attention": {"heads": 3, "channels": 48}, "tables": {"heads": 2, "channels": 16}}

    addressing: Literal["attention", "tables"] | None = None
    """How the buffer is read. With `tables`, it holds the last `span` steps and is read only by time, as in runs up to
    format 11. Null means `attention`."""
    span: Annotated[int, Field(ge=1, le=65_536)] | None = None
    """Number of steps that the buffer holds. Null covers the task's longest episode if that has at most 192 steps.
    Otherwise it means 192 if the observation consists of at most 64 symbols, and 64 if not."""
    heads: Annotated[int, Field(ge=1, le=64)] | None = None
    """Number of read heads. Each head reads the buffer once per step. Null means 3."""
    channels: ChannelCount | None = None
    """Maximum number of features stored for each image, and for the rest of the observation. More are projected to
    this size. Null means 48."""

    @override
    def suits(self, spec: "TaskSpec") -> bool:
        return not spec.has_gaze

    @override
    def derive_task_values(self, horizon: float, get_spec: Callable[[], "TaskSpec"]) -> dict[str, SettingValue]:
        is_span_needed = self.span is None and self.addressing != "tables" and horizon > self.MAX_DEFAULT_SPAN
        return {"span": self.MAX_DEFAULT_SPAN} if is_span_needed and _has_few_symbols(get_spec()) else {}

    @override
    def resolve_derived_values(self, horizon: float) -> Self:
        addressing = self.addressing or "attention"
        if addressing == "tables":
            span = min(horizon + 1, self.MAX_DEFAULT_TABLE_SPAN)
        else:
            span = horizon if horizon <= self.MAX_DEFAULT_SPAN else self.LONG_EPISODE_SPAN
        defaults = {"addressing": addressing, "span": math.ceil(span), **self.DEFAULT_SIZES[addressing]}
        return self.with_values({name: value for name, value in defaults.items() if getattr(self, name) is None})


class TallySettings(FacultySettings):
    """Tallies: how often each symbol has occurred in the episode, addressed by the symbols in view."""

    most: Annotated[int, Field(ge=1, le=1024)] = 31
    """Maximum count. A tally stops increasing at this value."""

    @override
    def suits(self, spec: "TaskSpec") -> bool:
        return _has_few_symbols(spec)


class ActionSlotSettings(FacultySettings):
    """Action slots: one slot for each discrete action, which stores the action's outcome in this episode."""

    channels: ChannelCount = 16
    """Maximum number of features stored for each outcome. A larger outcome is projected to this size."""
    links: bool = True
    """Whether an action's outcome also affects the logits of neighbouring actions. It is ignored above 256 actions."""

    @override
    def suits(self, spec: "TaskSpec") -> bool:
        return spec.discrete and not spec.has_gaze


class RelationSettings(FacultySettings):
    """Relations: learned comparisons of slots, associated with feedback. Requires the content and location layers."""

    heads: Annotated[int, Field(ge=2, le=64)] = 4
    """Number of learned ways in which two slots can differ."""
    channels: ChannelCount | None = None
    """Number of learned features of the periphery to use as feedback. Null uses the senses that no other part reads."""
    part: str | None = None
    """Name of one observation entry to use as feedback, such as `lamps`. It takes precedence over `channels`."""

    @override
    def suits(self, spec: "TaskSpec") -> bool:
        return bool(spec.other_entry_names)


class PracticeSettings(FacultySettings):
    """Practice: training environments with a uniform actor, so that deliberation learns to choose actions alone."""

    share: Annotated[float, Field(ge=0, le=0.5)] = 0.125
    """Fraction of the training environments that are used for practice. Logged scores exclude their episodes."""

    @override
    def suits(self, spec: "TaskSpec") -> bool:
        return spec.has_gaze and spec.discrete and not spec.has_drives


class ItemSettings(FacultySettings):
    """Item memory with human-like limits: noisy traces of colours and their places, which share one resource."""

    traces: Annotated[int, Field(ge=2, le=256)] = 16
    """Maximum number of stored items. A new item replaces the oldest."""
    noise: Weight = 0.06
    """Standard deviation of a stored colour's drift per step, in radians, for an item that has the whole resource."""
    binding: Weight = 0.5
    """Standard deviation of the drift in an item's place, as a multiple of the drift in its colour."""
    sharing: Annotated[float, Field(ge=0, le=4)] = 0.65
    """An item's noise is divided by its share of the resource, raised to this power. 0 removes the resource limit."""
    uptake: PositiveFloat = 0.35
    """Resource weight of a new item, where the weights of the stored items sum to 1. Shares of the resource are
    proportional to the weights."""
    spread: Annotated[float, Field(ge=0, le=4)] = 0.7
    """Standard deviation of the logarithm of a new item's resource weight."""
    variability: Annotated[float, Field(ge=0, le=4)] = 0.4
    """Standard deviation of the logarithm of an item's noise, apart from the effect of its share. An item that
    starts with a larger resource weight has less noise."""
    encoding: Weight = 6.0
    """Variance that is added when an item is stored, as an equivalent number of steps of drift."""
    overwriting: Weight = 0.5
    """Amount that a new item subtracts from the log resource weight of an older item of the same colour."""
    release: Weight = 1.0
    """Amount that is subtracted from every item's log resource weight when a prompt ends."""
    refresh: Weight = 2.0
    """Amount that each step of a cue before the prompt adds to the cued item's log resource weight."""
    retrieval_noise: Weight = 0.12
    """Standard deviation of the noise in the evidence that is sampled on each step of a prompt."""
    bound: Weight = 2.0
    """Evidence that must accumulate before the controller receives it. With a single item, each step adds about 1."""
    patience: PositiveFloat = 8.0
    """Number of steps over which `bound` decreases linearly to zero."""

    @override
    def suits(self, spec: "TaskSpec") -> bool:
        return spec.has_ring
