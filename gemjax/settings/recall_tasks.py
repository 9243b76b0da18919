"""Settings of the tasks of the recall suite."""

from typing import Annotated, ClassVar, Self, override

from pydantic import Field, model_validator

from gemjax.settings.base import Fraction, SettingConflictError, Weight
from gemjax.settings.task import TaskSettings

SymbolCount = Annotated[int, Field(ge=2, le=256)]
"""The number of symbols in an alphabet."""
ItemCount = Annotated[int, Field(ge=1, le=256)]
"""A number of items to remember, or of questions."""
StreamLength = Annotated[int, Field(ge=1, le=1_000_000)]
"""The number of steps before the first question."""


class RecallSettings(TaskSettings):
    """A task of the recall suite. Each episode has a study phase, and then one question on each step."""

    @property
    def study_step_count(self) -> int:
        """The number of steps before the first question."""
        raise NotImplementedError

    @property
    def question_count(self) -> int:
        """The number of questions in an episode."""
        return 1

    @override
    def get_max_episode_steps(self) -> float:
        return self.study_step_count + self.question_count

    def check_order(self, smaller_name: str, larger_name: str) -> None:
        """Check that one setting does not exceed another.

        Args:
            smaller_name: The name of the setting that must be the smaller.
            larger_name: The name of the setting that bounds it.

        Raises:
            SettingConflictError: If the first is above the second.
        """
        value, limit = getattr(self, smaller_name), getattr(self, larger_name)
        if value > limit:
            raise SettingConflictError(
                smaller_name, f"{value} is above task.{larger_name}. The nearest valid value is {limit}."
            )


class RecallFirstSettings(RecallSettings):
    """Name the first of a stream of random symbols."""

    length: StreamLength = 79
    """Number of steps before the question."""
    symbols: SymbolCount = 4
    """Number of different symbols."""

    @override
    @property
    def study_step_count(self) -> int:
        return self.length


class MarkedSymbolSettings(RecallSettings):
    """Name the one symbol of a random stream that had a mark."""

    length: StreamLength = 59
    """Number of steps before the question."""
    window: StreamLength = 50
    """The mark is on one of this many first steps."""
    symbols: SymbolCount = 5
    """Number of different symbols."""
    noise_features: Annotated[int, Field(ge=0, le=1024)] = 0
    """Number of additional features, which are independent standard normal noise on every step."""

    @model_validator(mode="after")
    def _check_window(self) -> Self:
        self.check_order("window", "length")
        return self

    @override
    @property
    def study_step_count(self) -> int:
        return self.length


class DistantCueSettings(MarkedSymbolSettings):
    """Name a marked symbol from thousands of steps ago. Every step has a random symbol and Gaussian noise."""

    length: StreamLength = 2100
    """Number of steps before the question."""
    window: StreamLength = 100
    """The mark is on one of this many first steps."""
    symbols: SymbolCount = 4
    """Number of different symbols."""
    noise_features: Annotated[int, Field(ge=0, le=1024)] = 4
    """Number of additional features, which are independent standard normal noise on every step."""


class EventOrderSettings(RecallSettings):
    """Name the few marked symbols of a random stream, in their order. All the questions look the same."""

    length: StreamLength = 100
    """Number of steps before the first question."""
    events: ItemCount = 4
    """Number of marked steps, and of questions."""
    symbols: SymbolCount = 4
    """Number of different symbols."""

    @model_validator(mode="after")
    def _check_events(self) -> Self:
        self.check_order("events", "length")
        return self

    @override
    @property
    def study_step_count(self) -> int:
        return self.length

    @override
    @property
    def question_count(self) -> int:
        return self.events


class PairSettings(RecallSettings):
    """Study pairs of a cue and a value, and then give the values of some of the cues."""

    pairs: ItemCount = 6
    """Number of pairs to study."""
    questions: ItemCount = 4
    """Number of questions. Each has a different cue."""
    values: SymbolCount = 4
    """Number of different values."""

    @model_validator(mode="after")
    def _check_questions(self) -> Self:
        self.check_order("questions", "pairs")
        return self

    @override
    @property
    def study_step_count(self) -> int:
        return self.pairs

    @override
    @property
    def question_count(self) -> int:
        return self.questions


class PairedAssociatesSettings(PairSettings):
    """Study pairs of a one-hot cue and a value, and then give the values of some of the cues."""

    cues: SymbolCount = 10
    """Number of different cues."""

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        self.check_order("pairs", "cues")
        return self


class OverwrittenPairsSettings(PairSettings):
    """Study pairs whose cues repeat, and then give the latest value of each cue."""

    pairs: ItemCount = 12
    """Number of pairs to study."""
    questions: ItemCount = 4
    """Number of different cues. Each is in at least one pair, and in exactly one question."""


class NoisyCuesSettings(PairSettings):
    """Study pairs whose cues are new standard normal vectors. A cue has new noise each time that it is shown."""

    features: Annotated[int, Field(ge=1, le=1024)] = 16
    """Number of features in a cue."""
    noise: Weight = 0.5
    """Standard deviation of the noise on each feature."""


class ImagePairsSettings(PairSettings):
    """Study pairs whose cues are new images of 4 x 4 random colours. A cue has new noise each time that it is shown."""

    GRID_SIZE: ClassVar = 4

    block_size: Annotated[int, Field(ge=4, le=64)] = 4
    """Number of pixels along each side of a square of one colour."""
    noise: Fraction = 0.25
    """Weight of the uniform noise in each pixel. The cue has the remaining weight."""

    @override
    def has_pixels(self) -> bool:
        return True


class ShellGameSettings(RecallSettings):
    """See which cup hides a ball, follow a series of swaps, and then name the ball's cup."""

    cups: SymbolCount = 4
    """Number of cups."""
    swaps: ItemCount = 6
    """Number of swaps. Each exchanges a random pair of cups."""

    @override
    @property
    def study_step_count(self) -> int:
        return 1 + self.swaps


class RecencyJudgementSettings(RecallSettings):
    """Study a list of different symbols, and then judge which of two of them came later."""

    items: SymbolCount = 8
    """Number of symbols in the list."""
    symbols: SymbolCount = 12
    """Number of different symbols."""
    questions: ItemCount = 4
    """Number of questions. Each has a random pair from the list."""

    @model_validator(mode="after")
    def _check_items(self) -> Self:
        self.check_order("items", "symbols")
        return self

    @override
    @property
    def study_step_count(self) -> int:
        return self.items

    @override
    @property
    def question_count(self) -> int:
        return self.questions


RECALL_SETTINGS: dict[str, type[RecallSettings]] = {
    "RecallFirst-gemjax": RecallFirstSettings,
    "MarkedSymbol-gemjax": MarkedSymbolSettings,
    "PairedAssociates-gemjax": PairedAssociatesSettings,
    "EventOrder-gemjax": EventOrderSettings,
    "DistantCue-gemjax": DistantCueSettings,
    "OverwrittenPairs-gemjax": OverwrittenPairsSettings,
    "NoisyCues-gemjax": NoisyCuesSettings,
    "ImagePairs-gemjax": ImagePairsSettings,
    "ShellGame-gemjax": ShellGameSettings,
    "RecencyJudgement-gemjax": RecencyJudgementSettings,
}
"""The schema of each task of the recall suite, by task id."""
