"""`Config`, the complete settings of a run, and its groups for training, the curriculum, evaluation and logging."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Literal, Self, override

from pydantic import Field, PrivateAttr, SerializeAsAny, field_validator, model_validator

from gemjax.runtime.types import SettingValue
from gemjax.settings.agents import AgentSettings
from gemjax.settings.base import (
    INT32_MAX,
    NULL_VALUES,
    STATIC,
    Fraction,
    PositiveFloat,
    SettingConflictError,
    Settings,
    Size,
    StepCount,
    Weight,
)
from gemjax.settings.task import TaskSettings

if TYPE_CHECKING:
    from gemjax.settings.task_spec import TaskSpec

DEFAULT_ADVANTAGE_FLOOR = 0.03
TEMPERATURE_WITHOUT_GAZE = 0.005
MAX_EPISODES = 10_000_000
MAX_CURRICULUM_MAGNITUDE = 1e30
MAX_QUOTED_VALUE_LENGTH = 80
"""The number of characters of an invalid value that an error message shows."""

DISCOUNTED_RETURN = "discounted_return"
"""The one metric that only evaluations measure. The training log lacks it."""

MetricName = Literal["return", "discounted_return", "accuracy"]
"""A score by which checkpoints and the points of a sweep can be ranked."""

OPERATIONAL_KEY_PREFIXES = (
    "devices",
    "train.steps",
    "train.log_every",
    "train.checkpoint_every",
    "train.checkpoint_minutes",
    "train.keep_checkpoints",
    "eval.",
    "log.",
)
"""Prefixes of the keys that do not affect what is learned at any step. They may change when a run resumes."""


class TrainSettings(Settings):
    """Training: PPO's hyperparameters, and the schedule of logs and checkpoints."""

    steps: StepCount = 500_000
    """Number of environment steps to train each member for, rounded up to whole rollouts."""
    num_envs: Annotated[int, Field(ge=1, le=2**20)] = 128
    """Number of parallel environments for each member. It must be a multiple of `minibatches`."""
    rollout: Annotated[int, Field(ge=2, le=65_536)] = 32
    """Number of steps in each environment between updates. It is also the length of backpropagation through time."""
    epochs: Annotated[int, Field(ge=1, le=1024)] = 2
    """Number of passes over each rollout."""
    minibatches: Size = 4
    """Number of minibatches, and so of gradient steps, in each epoch."""
    lr: PositiveFloat = 3e-3
    """Adam's learning rate."""
    lr_halving: PositiveFloat | None = None
    """Environment step at which the learning rate has halved, following `lr / (1 + (step / lr_halving)^2)`. Null
    keeps the rate constant."""
    lr_end: PositiveFloat | None = None
    """Environment step at which the learning rate reaches zero, after falling linearly. It must be at least
    `train.steps`. Null disables this decay."""
    weight_decay: Weight = 0.0
    """Coefficient of decoupled weight decay, as in AdamW."""
    gamma: Fraction = 0.99
    """Discount factor for future rewards."""
    gae_lambda: Fraction = 0.9
    """The lambda of generalised advantage estimation (GAE)."""
    clip: PositiveFloat = 0.2
    """PPO's clipping range: the probability ratio is clipped to within this distance of 1."""
    entropy: Weight = 0.01
    """Weight of the entropy bonus."""
    advantage_floor: Weight | None = None
    """Lower bound on the standard deviation by which advantages are divided, in units of the value scale. It keeps
    negligible advantages from outweighing the entropy bonus. Null means 0.03."""
    temperature: Weight | None = 0.0
    """A further entropy bonus for discrete actions, in units of the value scale for each nat. Unlike `entropy`, it does
    not shrink with the advantages. Null means 0 if the task has a gaze, and otherwise 0.005."""
    log_barrier: Weight = 0.0
    """Weight of the mean log-probability of the legal discrete actions, in units of the value scale. Its gradient does
    not vanish for an action that has become improbable."""
    exploration_halving: PositiveFloat = 1e6
    """Environment step at which `temperature` and `log_barrier` have halved, on the curve of `lr_halving`."""
    value_weight: Weight = 0.5
    """Weight of the critic's loss."""
    max_grad_norm: PositiveFloat = 0.5
    """Maximum global norm of the gradient. Larger gradients are scaled down to it."""
    normalise: bool | None = True
    """Whether observations are normalised by their running mean and standard deviation. Null normalises them unless
    the task has a gaze."""
    products: Literal["float32", "bfloat16"] = "float32"
    """Precision of the operands of matrix products in dense layers. With `float32`, a GPU uses TF32 and a TPU uses
    bfloat16."""
    stagger: bool = False
    """Whether the environments start at evenly spaced steps of an episode. Use it for long episodes of equal length."""
    log_every: StepCount = 16_384
    """Number of environment steps between lines of `metrics.jsonl`, rounded up to whole rollouts."""
    checkpoint_every: StepCount = 1_000_000
    """Number of environment steps between checkpoints, rounded up to whole rollouts. The last step is always saved."""
    checkpoint_minutes: Annotated[float, Field(gt=0, le=1e9), STATIC] = 3.0
    """A temporary checkpoint is saved after this many minutes without a checkpoint. The next checkpoint replaces it."""
    keep_checkpoints: Size = 3
    """Number of most recent checkpoints to keep, in addition to the best one."""
    init_from: str | None = None
    """Directory of a run whose latest parameters and normaliser initialise this run. No other state is copied."""

    @model_validator(mode="after")
    def _check_batch_sizes(self) -> Self:
        if self.num_envs % self.minibatches:
            envs_per_minibatch = max(round(self.num_envs / self.minibatches), 1)
            raise SettingConflictError(
                "num_envs",
                f"{self.num_envs} is not a multiple of train.minibatches ({self.minibatches}). "
                f"The nearest valid value is {envs_per_minibatch * self.minibatches}.",
            )
        if self.count_updates(self.steps) > INT32_MAX:
            raise SettingConflictError(
                "steps",
                f"{self.steps} needs too many rollouts (the maximum is {INT32_MAX:,}). "
                f"The nearest valid value is {INT32_MAX * self.steps_per_update}.",
            )
        return self

    @model_validator(mode="after")
    def _check_lr_end(self) -> Self:
        if self.lr_end is not None and self.lr_end < self.steps:
            raise SettingConflictError(
                "lr_end",
                f"{self.lr_end:.0f} is below train.steps, so the later steps would learn nothing. "
                f"The nearest valid value is {self.steps}.",
            )
        return self

    @property
    def steps_per_update(self) -> int:
        """The number of environment steps in one rollout of one member."""
        return self.num_envs * self.rollout

    @property
    def on_policy_minibatch_count(self) -> int:
        """The number of PPO gradient steps on one rollout."""
        return self.epochs * self.minibatches

    def count_updates(self, steps: int) -> int:
        """Convert a number of environment steps to a number of updates, rounding up.

        Args:
            steps: The number of environment steps of one member.

        Returns:
            The smallest number of rollouts that contain at least `steps` steps.
        """
        return -(-steps // self.steps_per_update)


class CurriculumSettings(Settings):
    """The curriculum moves task parameters linearly from `start` to their `task` values, which evaluation uses."""

    start: dict[str, int | float] = Field(default={})
    """Initial values of traced task parameters, such as `curriculum.start.delay_max=10`. Null removes an entry."""
    steps: PositiveFloat = 500_000.0
    """Number of environment steps that the curriculum takes if it never pauses."""
    follows: Literal["schedule", "accuracy", "return"] = "schedule"
    """With `schedule`, the curriculum always advances. With `accuracy` or `return`, it pauses while that score over
    the last few rollouts is below `threshold`."""
    threshold: float = 0.8
    """Minimum accuracy or return at which the curriculum advances. It is ignored if `follows` is `schedule`."""

    @field_validator("start", mode="before")
    @classmethod
    def _validate_start(cls, value: object) -> object:
        """Return the mapping `value` without its null entries, after checking that the others are numbers."""
        if not isinstance(value, dict):
            raise SettingConflictError("", "name a task parameter, such as curriculum.start.delay_max=10.")
        start_values = {name: start_value for name, start_value in value.items() if start_value not in NULL_VALUES}
        for name, start_value in start_values.items():
            # `type` excludes booleans, and the comparison is false for NaN.
            is_valid = type(start_value) in (int, float) and abs(start_value) < MAX_CURRICULUM_MAGNITUDE
            if not is_valid:
                quoted_value = repr(start_value)[:MAX_QUOTED_VALUE_LENGTH]
                raise SettingConflictError(name, f"expected a number or null, not {quoted_value}.")
        return start_values


class EvalSettings(Settings):
    """Evaluation during training. It uses its own random keys."""

    every: StepCount | None = None
    """Number of environment steps between evaluations, rounded up to whole rollouts. Null disables evaluation."""
    episodes: Annotated[int, Field(ge=1, le=MAX_EPISODES)] = 1000
    """Number of episodes for each member in each evaluation."""
    metric: MetricName = "return"
    """The score that selects the best checkpoint and is compared with `target`. `discounted_return` discounts by
    `train.gamma`, and needs `every`."""
    target: Annotated[float | None, STATIC] = None
    """Training stops when every member's evaluation reaches this score. Null trains for all of `train.steps`."""

    @model_validator(mode="after")
    def _check_evaluation_is_enabled(self) -> Self:
        if self.metric == DISCOUNTED_RETURN and self.every is None:
            raise SettingConflictError(
                "metric", f"only evaluations measure {DISCOUNTED_RETURN}. Set eval.every too, such as eval.every=50000."
            )
        if self.target is not None and self.every is None:
            raise SettingConflictError(
                "target", "a target needs evaluations. Set eval.every too, such as eval.every=50000."
            )
        return self


class LogSettings(Settings):
    """Additional destinations for the training log. `metrics.jsonl` is complete without them."""

    wandb: Literal["off", "offline", "online"] = "off"
    """Logging mode for Weights & Biases. Data is uploaded only with `online`."""
    project: str = "gemjax"
    """Name of the Weights & Biases project."""
    tensorboard: bool = False
    """Whether to write TensorBoard event files to the run directory."""

    @field_validator("wandb", mode="before")
    @classmethod
    def _convert_false_to_off(cls, value: object) -> object:
        """Return `"off"` for false, because YAML 1.1 tools, including W&B's, convert an unquoted `off` to false."""
        return "off" if value is False else value


class Config(Settings):
    """All settings of a training run: its members, task, agent, training, curriculum, evaluation and logging.

    A config is immutable. Create one with `gemjax.load_config`, which also fills in the derived settings: those that
    were left null and that follow from the task or from other settings.
    """

    seed: Annotated[int, Field(ge=0, le=INT32_MAX)] = 0
    """Random seed of the first member."""
    seeds: Size = 1
    """Number of independent members that train together. Their seeds are consecutive, starting at `seed`."""
    devices: Literal["auto"] | Size = "auto"
    """Number of devices, where CPU cores count as devices. `auto` uses the largest number that divides the work
    evenly."""
    task: SerializeAsAny[TaskSettings]
    agent: SerializeAsAny[AgentSettings]
    train: TrainSettings = TrainSettings()
    curriculum: CurriculumSettings = CurriculumSettings()
    eval: EvalSettings = EvalSettings()
    log: LogSettings = LogSettings()
    _derived_keys: frozenset[str] = PrivateAttr(frozenset())
    _kind_layer: dict[str, SettingValue] = PrivateAttr({})

    @override
    def __eq__(self, other: object) -> bool:
        """Return whether all values are equal, regardless of whether they were set explicitly or derived."""
        return isinstance(other, Config) and self.model_dump() == other.model_dump()

    @property
    def derived_values(self) -> dict[str, SettingValue]:
        """The values that were derived for settings that were left null, by dotted key."""
        return {key: value for key, value, _ in self.iterate_leaves() if key in self._derived_keys}

    @property
    def kind_layer(self) -> dict[str, SettingValue]:
        """The `kinds.*` keys, and the shared value of each `train.*` key that this kind's own value replaced."""
        return self._kind_layer

    def with_kind_layer(self, layer: dict[str, SettingValue]) -> Self:
        """Copy this config and replace its `kind_layer`.

        Args:
            layer: The new `kind_layer`.

        Returns:
            The modified copy.
        """
        config = self.model_copy()
        config._kind_layer = layer
        return config

    @property
    def compilation_signature(self) -> str:
        """A string that is equal for configs that compile to the same training step and evaluation."""
        traced_values = self.get_traced_values()
        program_settings = {
            key: "traced" if key in traced_values else value
            for key, value, _ in self.iterate_leaves()
            if _affects_compiled_program(key)
        }
        return repr(program_settings)

    def resolve_task_switches(self, get_spec: Callable[[], "TaskSpec"], image_values: dict[str, SettingValue]) -> Self:
        """Fill in the null settings that depend on the task, such as each part's `enabled` and `train.normalise`.

        Args:
            get_spec: Returns the task's spec. It is called only for a null setting, because creating a task imports
                jax.
            image_values: The result of `AgentSettings.derive_image_settings`.

        Returns:
            A copy in which those settings have values and are marked as derived.
        """
        switch_values = {f"agent.{key}": value for key, value in image_values.items()}
        switch_values |= {key: part.suits(get_spec()) for key, part in self.iterate_unresolved_parts()}
        if self.train.normalise is None:
            switch_values["train.normalise"] = not get_spec().has_gaze
        if self.train.temperature is None:
            switch_values["train.temperature"] = 0.0 if get_spec().has_gaze else TEMPERATURE_WITHOUT_GAZE
        horizon = self.task.get_max_episode_steps()
        for name, faculty in self.with_values(switch_values).agent.get_enabled_faculties().items():
            faculty_values = faculty.derive_task_values(horizon, get_spec)
            switch_values |= {f"agent.{name}.{key}": value for key, value in faculty_values.items()}
        config = self.with_values(switch_values)
        config._derived_keys = frozenset(switch_values)
        return config

    def resolve_derived_values(self) -> "Config":
        """Return a validated copy with the other derived settings filled in. Call `resolve_task_switches` first."""
        field_values = dict(self)
        field_values["agent"] = self.agent.resolve_derived_values(self.task.get_max_episode_steps())
        if self.train.advantage_floor is None:
            field_values["train"] = self.train.with_values({"advantage_floor": DEFAULT_ADVANTAGE_FLOOR})
        config = Config(**field_values)
        null_keys = {key for key, value, _ in self.iterate_leaves() if value is None}
        unset_keys = null_keys | self._derived_keys
        config._derived_keys = frozenset(
            key for key, value, _ in config.iterate_leaves() if key in unset_keys and value is not None
        )
        return config

    @override
    def with_values(self, values: Mapping[str, SettingValue]) -> Self:
        config = super().with_values(values)
        config._derived_keys = self._derived_keys - values.keys()
        # A new `train.*` value applies to every kind of agent, so it supersedes the `kinds.KIND.train.*` entries.
        config._kind_layer = {
            key: value for key, value in self._kind_layer.items() if _remove_kind_prefix(key) not in values
        }
        return config

    def with_derived_values(self, values: Mapping[str, SettingValue]) -> Self:
        """Copy this config and replace the values of its derived settings, which remain marked as derived.

        Args:
            values: Values by dotted key, such as those that a run was trained with. Keys of settings that are not
                derived in this config are ignored.

        Returns:
            The modified copy.
        """
        return super().with_values({key: values[key] for key in self._derived_keys & values.keys()})

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for name, faculty in self.agent.get_enabled_faculties().items():
            if self.train.normalise and faculty.REQUIRES_RAW_OBSERVATIONS:
                raise SettingConflictError(
                    "train.normalise", f"agent.{name} needs unnormalised observations. Set train.normalise=false."
                )
        last_seed = self.seed + self.seeds - 1
        if last_seed > INT32_MAX:
            max_first_seed = INT32_MAX + 1 - self.seeds
            raise SettingConflictError(
                "seed",
                f"{self.seed} is too large for {self.seeds} members. The nearest valid value is {max_first_seed}.",
            )
        return self


def _affects_compiled_program(key: str) -> bool:
    """Return whether the setting `key` is an argument or a constant of the compiled training step or evaluation."""
    if key == "eval.episodes":
        return True
    return key not in ("seed", "train.init_from") and not key.startswith(OPERATIONAL_KEY_PREFIXES)


def _remove_kind_prefix(key: str) -> str:
    """Return `train.NAME` for a `key` of the form `kinds.KIND.train.NAME` or `train.NAME`."""
    return key[key.rindex("train.") :]
