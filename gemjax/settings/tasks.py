"""Settings of gemjax's own tasks, and the registry of their schemas."""

import os
from typing import Annotated, ClassVar, Literal, Self, override

from pydantic import Field, ValidationInfo, field_validator, model_validator

from gemjax.settings.base import INT32_MAX, STATIC, TRACED, Fraction, SettingConflictError, Size, Weight
from gemjax.settings.paradigms import PARADIGM_SETTINGS
from gemjax.settings.recall_tasks import RECALL_SETTINGS
from gemjax.settings.task import Delay, Duration, TaskSettings, TrialSettings

StimulusCount = Annotated[int, Field(ge=2, le=256)]
"""The number of colours or shapes in a fixed set."""
Length = Annotated[float, Field(ge=1e-3, le=1000)]
"""A length in a foraging arena, in metres."""

GYMNASIUM_PREFIX = "gymnasium/"
"""The prefix that marks a `task.id` as the id of a Gymnasium environment."""
NEUROGYM_PREFIX = "neurogym/"
"""The prefix that marks a `task.id` as the id of a NeuroGym task."""
FILE_KEYS = ("task.arena", "task.embeddings")
"""The keys of the settings whose value may be a file path."""
BUILT_IN_ARENAS = ("box", "rooms")
"""The values of `task.arena` that are not file paths."""


def is_hosted_task(task_id: object) -> bool:
    """Return whether a task's environments follow Gymnasium's protocol, and so are stepped on the host.

    Args:
        task_id: The value of `task.id`, which need not be validated yet.
    """
    return isinstance(task_id, str) and task_id.startswith((GYMNASIUM_PREFIX, NEUROGYM_PREFIX))


class DMSSettings(TrialSettings):
    """Match-to-sample with a movable gaze. The defaults give the standard delayed match-to-sample (DMS) task."""

    BAR_SIDE_COUNT: ClassVar = 4
    MAX_PIXEL_SHAPES: ClassVar = 12

    sample_steps: Duration = 4
    """Number of steps for which the sample is shown."""
    delay_min: Delay = 2
    """Minimum duration of the blank delay, in steps."""
    delay_max: Delay = 10
    """Maximum duration of the blank delay, in steps. Each trial samples its delay uniformly."""
    target_steps: Duration = 8
    """Number of steps for which the targets are shown before the trial times out."""
    rule: Literal["colour", "shape", "bar", "hidden"] = "colour"
    """The attribute that the correct target shares with the sample. `hidden` chooses one of the three at random for
    each episode."""
    colour_features: Size = 8
    """Number of colour features in a stimulus."""
    shape_features: Size = 8
    """Number of shape features in a stimulus."""
    screen: Annotated[int, Field(ge=3, le=31)] = 3
    """Width and height of the screen, in gaze positions. It must be odd."""
    saccades: Literal["step", "jump"] = "step"
    """With `step`, four actions move the gaze by one position. With `jump`, there is one action for each position."""
    recentre: bool = False
    """Whether the gaze is moved to the centre when the targets appear, so that its position cannot store the sample."""
    fixation_cost: Weight = 0.0
    """Penalty for each step of the delay that ends with the gaze away from the centre."""
    non_match: bool = False
    """Whether the correct target is the only one that does not match the sample."""
    simultaneous: bool = False
    """Whether the sample stays on the screen until the trial ends."""
    targets: Annotated[int, Field(ge=2, le=4)] = 2
    """Number of targets. Each target has its own response key."""
    samples: Annotated[int, Field(ge=1, le=15)] = 1
    """Number of samples that are shown side by side (the set size). The correct target matches one of them."""
    parts: Annotated[int, Field(ge=1, le=8)] = 1
    """Number of vertically adjacent gaze positions that a stimulus covers. A foil differs in only one of them."""
    distractors: Annotated[int, Field(ge=0, le=32)] = 0
    """Number of distractor stimuli. Each is shown at the gaze position for one random step of its own segment of the
    delay."""
    foil_similarity: Fraction = 0.0
    """Correlation between a foil and the sample in the attribute that `rule` names. With `pixels`, it is the sample's
    weight in a linear blend of the two."""
    sensory_noise: Annotated[Annotated[float, Field(ge=0, le=1e6)] | None, TRACED] = None
    """Standard deviation of the noise on a stimulus in the fovea, resampled on each step. Null disables the noise."""
    colours: StimulusCount | None = None
    """Number of colours in a fixed set. Null samples new colours on every trial."""
    shapes: StimulusCount | None = None
    """Number of shapes in a fixed set. Null samples new shapes on every trial."""
    first_shape: Annotated[int, Field(ge=0, le=4096)] = 0
    """Index of the set's first shape in a fixed list of shapes. Increase it by `shapes` to test on unseen shapes."""
    conflict: bool = False
    """Whether every trial is a conflict trial, in which colour and shape indicate opposite answers."""
    trials: Annotated[int, Field(ge=1, le=100_000)] = 1
    """Number of scored trials in an episode."""
    feedback_steps: Annotated[int, Field(ge=0, le=100_000)] = 0
    """Number of steps after a trial for which the pressed key's lamp is green (correct) or red (wrong)."""
    tutor_trials: Annotated[int, Field(ge=0, le=100_000)] = 0
    """Number of demonstration trials before the scored ones. Key presses are ignored in them, and the feedback lights
    the correct key's lamp."""
    tutor_steps: Duration = 4
    """Number of steps for which the targets are shown in a demonstration trial."""
    pixels: bool = False
    """Whether stimuli are images of coloured shapes instead of feature vectors. It requires `colours` and `shapes`."""
    resolution: Annotated[int, Field(ge=6, le=128)] = 12
    """With `pixels`, the width and height of the fovea, in pixels."""
    periphery_resolution: Annotated[int, Field(ge=1, le=16)] = 2
    """With `pixels`, the width and height of one gaze position in the periphery, in pixels."""
    transform: bool = False
    """With `pixels`, whether half of the targets are scaled by 0.7 and, independently, half rotated by 45 degrees."""

    def compute_stimulus_positions(self) -> list[tuple[int, int]]:
        """Return the row and column, relative to the centre, of each part of each sample and then of each target."""
        edge = self.screen // 2
        # The samples fill the top row outwards from its centre, in the columns 0, -1, 1, -2, 2, ...
        sample_origins = [(-edge, (index + 1) // 2 * (-1) ** index) for index in range(self.samples)]
        target_origins = [(0, -edge), (0, edge), (self.parts, -edge), (self.parts, edge)][: self.targets]
        positions: list[tuple[int, int]] = []
        for row, column in sample_origins + target_origins:
            positions += [(row + part_index, column) for part_index in range(self.parts)]
        return positions

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        self.check_range("delay")
        if self.screen % 2 == 0:
            raise SettingConflictError(
                "screen",
                f"{self.screen} is even, so the screen has no centre. The nearest valid value is {self.screen + 1}.",
            )
        if not self._is_screen_large_enough():
            raise SettingConflictError(
                "screen",
                f"{self.screen} is too small for the stimuli. "
                f"The nearest valid value is {self._find_min_screen_size()}.",
            )
        if self.tutor_trials and not self.feedback_steps:
            raise SettingConflictError(
                "feedback_steps",
                "0 is too few, because task.tutor_trials show the answer as feedback. The nearest valid value is 1.",
            )
        if self.conflict and self.rule == "bar":
            raise SettingConflictError("conflict", "only colour and shape can conflict. Choose another task.rule.")
        if self.transform and not self.pixels:
            raise SettingConflictError("transform", "only images can be scaled or rotated. Set task.pixels=true.")
        return self

    def _is_screen_large_enough(self) -> bool:
        """Return whether all stimuli are on the screen, and those that are shown together do not overlap."""
        positions = self.compute_stimulus_positions()
        has_overlap = len(set(positions)) < len(positions)
        if has_overlap and self.simultaneous:
            return False
        edge = self.screen // 2
        return all(abs(row) <= edge and abs(column) <= edge for row, column in positions)

    def _find_min_screen_size(self) -> int:
        """Return the smallest odd size, starting from `screen`, that fits the stimuli."""
        screen_size = self.screen
        while not self.model_copy(update={"screen": screen_size})._is_screen_large_enough():
            screen_size += 2
        return screen_size

    @model_validator(mode="after")
    def _check_stimulus_counts(self) -> Self:
        for key, count in {"colours": self.colours, "shapes": self.shapes}.items():
            if count is None and self.pixels:
                raise SettingConflictError(key, f"task.pixels needs a fixed number of {key}, such as task.{key}=6.")
            if count is not None and count <= self.samples:
                raise SettingConflictError(
                    key,
                    f"{count} is too few: task.samples={self.samples} leaves none for a foil. "
                    f"The nearest valid value is {self.samples + 1}.",
                )
        if self.rule in ("bar", "hidden") and self.samples >= self.BAR_SIDE_COUNT:
            raise SettingConflictError(
                "samples",
                f"{self.samples} is too many for task.rule={self.rule}: a bar has only {self.BAR_SIDE_COUNT} sides, "
                f"and a foil needs one. The nearest valid value is {self.BAR_SIDE_COUNT - 1}.",
            )
        shape_end_index = self.first_shape + (self.shapes or 0)
        if self.pixels and shape_end_index > self.MAX_PIXEL_SHAPES:
            raise SettingConflictError(
                "shapes",
                f"task.first_shape + task.shapes is {shape_end_index}, "
                f"but task.pixels has only {self.MAX_PIXEL_SHAPES} shapes. Reduce one of them.",
            )
        if self.first_shape and self.shapes is None:
            raise SettingConflictError("first_shape", "this needs a fixed set of shapes. Set task.shapes too.")
        if self.get_max_episode_steps() > INT32_MAX:
            raise SettingConflictError(
                "trials", f"an episode could take more than {INT32_MAX:,} steps. Use fewer or shorter trials."
            )
        return self

    @override
    def has_pixels(self) -> bool:
        return self.pixels

    @override
    def get_max_episode_steps(self) -> float:
        common_steps = self.sample_steps + self.delay_max + self.feedback_steps
        tutor_trial_steps = common_steps + self.tutor_steps
        scored_trial_steps = common_steps + self.target_steps
        return self.tutor_trials * tutor_trial_steps + self.trials * scored_trial_steps


class IntervalTimingSettings(TaskSettings):
    """Interval timing: classify the interval between two pulses as short (3, 4 or 5 units) or long (7, 8 or 9)."""

    INTERVALS: ClassVar = (3, 4, 5, 7, 8, 9)
    MAX_ONSET_UNITS: ClassVar = 4
    """The first pulse occurs after 0 to this many time units."""
    MAX_PROMPT_DELAY_UNITS: ClassVar = 2
    """The prompt follows the second pulse after 1 to this many time units."""

    scale: Annotated[float, Field(ge=1, le=100_000)] = 1.0
    """Number of steps in one time unit."""

    @override
    def get_max_episode_steps(self) -> float:
        max_units = self.MAX_ONSET_UNITS + max(self.INTERVALS) + self.MAX_PROMPT_DELAY_UNITS
        return max_units * self.scale + 1


class ForagingSettings(TaskSettings):
    """Foraging: find hidden food in a continuous arena. Lengths are in metres."""

    arena: str = "box"
    """The arena: `box`, `rooms`, or the path of a GeoJSON file."""
    embeddings: str | None = None
    """Path of a CSV file with one row of features for each `place` in the arena. The fovea shows those features while
    the agent is in that place."""
    coordinates: Literal["auto", "planar", "degrees"] = "auto"
    """Whether the arena file has `planar` coordinates, or longitude and latitude in `degrees`. `auto` infers this
    from the file."""
    size: Annotated[Length, STATIC] = 1.0
    """Length of the arena's longer side. The arena is scaled to it."""
    body: Annotated[Length, STATIC] = 0.025
    """Radius of the agent's body."""
    mode: Literal["forage", "water_maze"] = "forage"
    """With `forage`, eating depletes a site. With `water_maze`, there is one site that never depletes, and the agent
    is moved to a random start each time it finds the site."""
    sites: Annotated[int, Field(ge=1, le=256)] = 4
    """Number of food sites. Their positions are resampled in each episode."""
    kinds: Annotated[int, Field(ge=1, le=256)] = 4
    """Number of kinds of food, which are assigned to the sites in rotation. The fovea shows a site's kind."""
    site_radius: Annotated[Length, STATIC] = 0.08
    """Distance within which the agent senses a site and eats its food."""
    regrow: Duration = 16
    """Number of steps until a depleted site has food again."""
    drives: bool = False
    """Whether observations include drives, raw outcomes and effort. Each episode then has a drive for one kind of
    food, and the reward is each meal's value under the drives."""
    satiation: Fraction = 0.01
    """With `drives`, the amount by which a meal reduces the drive for its kind of food."""
    hunger_time: Annotated[float, Field(ge=1, le=1e9)] = 8.0
    """With `drives`, the time constant with which the drives return to their baseline, in steps."""
    steps: Duration = 200
    """Number of steps in an episode."""
    speed: Length = 0.1
    """Distance that one move covers. This distance is called a stride."""
    sight: Length = 0.3
    """Maximum distance at which the agent senses walls and landmarks."""
    motor_noise: Fraction = 0.1
    """Standard deviation of the noise in a move along each axis, in strides."""
    odometry_noise: Fraction = 0.1
    """Standard deviation of the noise in the sensed move along each axis, as a fraction of the move's length."""
    sight_noise: Fraction = 0.1
    """Standard deviation of the noise in a landmark's sensed offset along each axis, in strides."""

    @field_validator("arena", "embeddings")
    @classmethod
    def _make_path_absolute(cls, value: str | None, info: ValidationInfo) -> str | None:
        if value is None or (info.field_name == "arena" and value in BUILT_IN_ARENAS):
            return value
        return os.path.abspath(os.path.expanduser(value))  # noqa: PTH100, PTH111 (pathlib raises on an unknown ~user)

    @override
    def get_max_episode_steps(self) -> float:
        return self.steps

    @override
    def get_input_files(self) -> dict[str, str]:
        keys_and_paths = zip(FILE_KEYS, (self.arena, self.embeddings), strict=True)
        return {key: path for key, path in keys_and_paths if path and path not in BUILT_IN_ARENAS}


class MazeSettings(TaskSettings):
    """Choice maze: choose an arm for the current drive. A good arm always gives 1 unit, for an effort of 1 per step."""

    outcomes: Annotated[int, Field(ge=1, le=64)] = 4
    """Number of kinds of outcome. Each kind has a drive and two arms, and one additional arm is empty."""
    steps: Duration = 64
    """Number of steps in the maze before the episode times out."""
    length: Duration = 4
    """Length of every arm except a long one, in steps."""
    small: Fraction = 0.6
    """Amount of the outcome in a small arm."""
    long: Duration = 12
    """Length of a long arm, in steps."""
    steep: Weight = 8.0
    """Effort of each step up a steep arm."""
    risky: Fraction = 0.8
    """Probability that a risky arm contains its outcome."""
    baited: Fraction = 1.0
    """Factor on the probability that each arm contains its outcome. Use 0 to test without outcomes."""
    novel: Fraction = 0.0
    """Probability that the empty arm has a novel cue, which is never shown otherwise."""
    pairings: Delay = 0
    """Number of devaluation steps before the agent enters the maze. On each, it receives the outcome for its current
    drive together with `sickness`."""
    sickness: Weight = 1.0
    """Amount of the aversive outcome on each devaluation step. Use 0 for the control condition."""

    @override
    def get_max_episode_steps(self) -> float:
        return self.pairings + self.steps


class ConditioningSettings(TaskSettings):
    """Pavlovian conditioning: two phases of trials, followed by one probe trial without an outcome."""

    TICKS_PER_TRIAL: ClassVar = 7

    protocol: Literal["acquisition", "extinction", "partial", "aversive", "blocking", "compound"] = "acquisition"
    """The conditioning protocol. `partial` rewards half of the trials, and `compound` is the control for `blocking`."""
    trials: Duration = 40
    """Number of trials in each phase."""
    drive: Fraction = 1.0
    """Strength of the drive for the reward."""

    @override
    def get_max_episode_steps(self) -> float:
        trial_count = 2 * self.trials + 1  # Two phases and the probe trial.
        return trial_count * self.TICKS_PER_TRIAL


class SequenceSettings(TaskSettings):
    """Sequence prediction: predict the next symbol in a stream of three-symbol words."""

    pairs: Annotated[int, Field(ge=1, le=200)] = 2
    """Number of word pairs. The two words of a pair share their middle symbol, so each pair adds five symbols."""
    showings: Duration = 24
    """Number of words shown in each half of an episode. The symbols are reassigned to the words between the halves."""

    @override
    def get_max_episode_steps(self) -> float:
        symbols_per_word = 3
        word_count = 2 * self.showings
        return word_count * symbols_per_word


class RoutesSettings(TaskSettings):
    """Route choice: walk two routes, observe a change to one of them, and then choose between them."""

    change: Literal["revaluation", "detour"] = "revaluation"
    """With `revaluation`, the food at the end of a route changes. With `detour`, the route is blocked."""
    length: Annotated[int, Field(ge=1, le=64)] = 1
    """Number of steps from the start to the end of a route."""
    probe: bool = False
    """Whether the last walk of an episode is a free choice. Train with false, and evaluate with true."""

    @override
    def get_max_episode_steps(self) -> float:
        walk_count = 4
        return walk_count * (self.length + 1)


TASK_SETTINGS: dict[str, type[TaskSettings]] = {
    "DMS-gemjax": DMSSettings,
    "IntervalTiming-gemjax": IntervalTimingSettings,
    "Foraging-gemjax": ForagingSettings,
    "ChoiceMaze-gemjax": MazeSettings,
    "Conditioning-gemjax": ConditioningSettings,
    "Sequences-gemjax": SequenceSettings,
    "Routes-gemjax": RoutesSettings,
    **PARADIGM_SETTINGS,
    **RECALL_SETTINGS,
}
"""The declared schemas, by task id. The schema of any other task is generated from its environment."""
