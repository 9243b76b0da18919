"""Settings of GEM's motivation faculty, which values outcomes and pursues goals."""

from typing import TYPE_CHECKING, ClassVar, override

from gemjax.settings.base import FacultySettings, Fraction, PositiveFloat, Settings, TaskDependentPartSettings, Weight
from gemjax.settings.outcome_value import DEFAULT_DRIVE_FLOOR, DEFAULT_EFFORT_DISCOUNT

if TYPE_CHECKING:
    from gemjax.settings.task_spec import TaskSpec


class PredictorSettings(Settings):
    """The predictor of when a reward is due."""

    action: bool = True
    """Whether the prediction depends on the previous action."""
    timeline: bool = True
    """Whether the prediction depends on the time since the last stimulus onset."""
    rate: Fraction = 0.2
    """Learning rate of the predictor. It is updated once for each reward."""


class GateSettings(TaskDependentPartSettings):
    """The goal gate, which chooses among options that come into view one at a time. Without it, any cue is the goal."""

    enabled: bool | None = False
    """Whether an option must pass the gate to become the goal. Null enables the gate if the task offers a choice."""
    hold: bool = True
    """Whether the aspiration level, which an option must reach, includes the best option so far and the expected gain
    from unseen options. If false, it is `threshold` alone."""
    threshold: Weight = 0.1
    """Minimum aspiration level while at least `hurry` steps remain."""
    tolerance: Weight = 0.02
    """Amount by which an option's value may be below the aspiration level and still become the goal."""
    hurry: PositiveFloat = 24.0
    """When fewer than this many steps remain, the aspiration level decreases in proportion to the remaining steps."""
    exploration: Weight = 0.01
    """The actor's reward for each new option that it brings into view while it has no goal."""
    habit: Fraction = 0.3
    """Factor on the habit policy's log probabilities before they are added to the goal-driven actor's logits."""

    @override
    def suits(self, spec: "TaskSpec") -> bool:
        return spec.has_choice


class MotivationSettings(FacultySettings):
    """Motivation: drives, effort, novelty and goals, for tasks whose observations include raw outcomes."""

    REQUIRES_RAW_OBSERVATIONS: ClassVar = True

    enabled: bool | None = False
    """Whether the agent computes the value of outcomes itself and ignores the task's reward. Null enables this if
    the task has drives."""
    floor: Fraction = DEFAULT_DRIVE_FLOOR
    """Lower limit on each drive when an outcome's value is computed."""
    effort: Weight = DEFAULT_EFFORT_DISCOUNT
    """Effort discount: an outcome's value is divided by 1 plus this factor times the effort spent."""
    curiosity: Weight = 0.5
    """Value that is added to a completely novel cue."""
    habituation: Fraction = 0.6
    """Fraction of its novelty that a cue loses each time a pursuit of it ends."""
    rate: Fraction = 0.1
    """Learning rate for the outcomes that cues predict, and for the probability that each option is offered."""
    prior: Fraction = 0.0
    """Confidence that a new cue predicts no outcome. With 1, a new cue is learned at `rate`; with 0, its first
    outcome is learned in one step."""
    aversion_rate: Fraction = 0.5
    """Learning rate for the aversion to an outcome that occurs together with an aversive outcome."""
    damping: Fraction = 0.8
    """Fraction by which acetylcholine at a stimulus onset is reduced while the agent pursues a gated goal."""
    disappointment: Weight = 0.2
    """The agent abandons a goal when the sum of its dopamine dips exceeds this value."""
    patience: Weight = 20.0
    """The agent abandons a gated goal when the effort spent on it exceeds this value."""
    curious_patience: Weight = 8.0
    """Effort limit that replaces `patience` for a goal whose cue is still novel."""
    predictor: PredictorSettings = PredictorSettings()
    gate: GateSettings = GateSettings()

    @override
    def suits(self, spec: "TaskSpec") -> bool:
        return spec.has_drives
