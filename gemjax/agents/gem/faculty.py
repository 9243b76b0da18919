"""The base class of a faculty, which is one part of GEM's hidden state, and the inputs that it receives."""

import zlib
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.agents.interface import SchemaSettings, Segment
from gemjax.memory.base import Memory
from gemjax.modules.layers import Features
from gemjax.runtime.types import PRNGKey, PyTree
from gemjax.settings.agents import GEMSettings
from gemjax.settings.base import FacultySettings
from gemjax.settings.task_spec import TaskSpec

type NoneIfImagined = Any
"""None, as the value of a field on imagined steps only. Code for real steps therefore needs no check for None."""


class Inputs(struct.PyTreeNode):
    """The input of a faculty.

    The leading axes are `[B]` in acting and `[T, B]` in learning. On an imagined step there may be more of them.

    Attributes:
        observation: The whole observation, `[..., O]`, with its pixels. It is None on an imagined step.
        fovea: The fovea, `[..., F]`. With vision, an image in it is replaced by the encoder's features.
        periphery: The periphery, `[..., P]`, in which images are replaced likewise. `Faculty.input_spec` locates its
            entries.
        action: The previous action, `[..., A]`.
        reward: The previous reward in units of the value scale, `[...]`.
        first: A mask `[...]` of the steps that start an episode. It is None on an imagined step.
        mask: A mask `[..., A]` of the legal actions, or None if the task has none. An imagined step keeps the mask of
            the step before it.
        others: The outputs on this step of the enabled faculties in `Faculty.reads`, by name.
        keys: One random key for each environment in acting, `[B]`, and None otherwise. A faculty that samples noise
            must therefore define `Faculty.stored`.
    """

    observation: Array | NoneIfImagined
    fovea: Array
    periphery: Array
    action: Array
    reward: Array
    first: Array | NoneIfImagined = None
    mask: Array | None = None
    others: dict[str, PyTree] = struct.field(default_factory=dict)
    keys: Array | None = None


def get_input_spec(settings: GEMSettings, spec: TaskSpec) -> TaskSpec:
    """Describe the observation from which GEM takes the fovea and the periphery.

    Args:
        settings: GEM's settings.
        spec: The task's spec.

    Returns:
        `spec` with the encoder's features in place of each of `spec.images`, or `spec` itself if none is encoded.
    """
    vision = settings.vision
    if not (vision.enabled and spec.images):
        return spec
    assert vision.features is not None
    return spec.with_encoded_images(vision.features)


def compute_salience(fovea: Array) -> Array:
    """Detect whether anything is in view.

    Args:
        fovea: The fovea, `[..., F]`.

    Returns:
        0 where the fovea is all zeros and 1 elsewhere, `[...]`, in the dtype of `fovea`.
    """
    return jnp.any(fovea != 0, -1).astype(fovea.dtype)


def detect_events(features: Array) -> Array:
    """Binarise features. This recovers one-hot symbols, whether or not the observation was normalised.

    Args:
        features: An array of any shape.

    Returns:
        1 where a feature is positive and 0 elsewhere, in the shape and dtype of `features`.
    """
    return (features > 0).astype(features.dtype)


class Faculty(Memory, kw_only=True):
    """The base class of one part of GEM's hidden state: a `Memory` whose input is an `Inputs`.

    A subclass must define `initial_state` and `step`. Every other method is optional. Most of those receive the
    `output` that `step` returned, which may be an array or any tree of arrays.

    Attributes:
        width: The setting `agent.width`.
        settings: The faculty's own settings, as an instance of `schema`.
        agent: All of GEM's settings.
        spec: The sizes and layout of the task's observations and actions.
        lesions: The names of all the agent's active lesions.
        lifetime: The latest result of `lasting`, averaged over environments. It is None before training.
        trained_steps: The number of environment steps trained so far, for schedules.
        schema: The class of the faculty's settings. This and the following are class attributes.
        reads: The names of the faculties whose outputs it needs in `Inputs.others`. They must be registered before it.
        logged: The names in `activity` whose means are written to the training log.
        shielded: The names of its features that the world model reads, but that the world model's losses do not train.
        needs: A description of what it requires, for the error message when `applies` is false.
        fallback_class: The faculty that runs in its place when it is disabled, if any.
    """

    settings: SchemaSettings
    agent: GEMSettings
    spec: TaskSpec
    lesions: frozenset[str] = frozenset()
    lifetime: PyTree = None
    trained_steps: float | Array = 0.0

    schema: ClassVar[type[FacultySettings]] = FacultySettings
    reads: ClassVar[tuple[str, ...]] = ()
    logged: ClassVar[tuple[str, ...]] = ()
    shielded: ClassVar[tuple[str, ...]] = ()
    needs: ClassVar[str] = "another task"
    fallback_class: ClassVar["type[Faculty] | None"] = None

    @classmethod
    def select_variant(cls, settings: SchemaSettings) -> "type[Faculty]":
        """Choose the class that runs, for a faculty with several implementations.

        Args:
            settings: The faculty's own settings.

        Returns:
            A faculty class. The default is this one.
        """
        return cls

    @property
    def input_spec(self) -> TaskSpec:
        """The task's spec, with the encoder's features in place of each of `spec.images`."""
        return get_input_spec(self.agent, self.spec)

    @property
    def input_fovea_size(self) -> int:
        """The number of features in `Inputs.fovea`, F."""
        vision = self.agent.vision
        if vision.enabled and vision.features and not self.spec.images:  # a small grid is encoded
            return vision.features
        return self.input_spec.fovea_size

    def get_symbolic_fovea(self, inputs: Inputs) -> Array:
        """Select the fovea for a faculty that treats each of its features as a symbol.

        Args:
            inputs: The inputs of a real step.

        Returns:
            The fovea `[..., input_spec.fovea_size]`, without a gradient. A small grid is not encoded in it.
        """
        if self.spec.images:
            return jax.lax.stop_gradient(inputs.fovea)
        return inputs.observation[..., self.spec.fovea]

    def applies(self, spec: TaskSpec) -> bool:
        """Report whether the faculty can work in a task. Enabling one that cannot is an error, which quotes `needs`.

        Args:
            spec: The task's spec.

        Returns:
            Whether the task is supported. The default is true.
        """
        return True

    def training_state(self, batch: int) -> PyTree:
        """Create the state in which the environments of a training run start.

        Args:
            batch: The number of environments, B.

        Returns:
            A tree with the structure of `initial_state`, which is also the default.
        """
        return self.initial_state(batch)

    def scored(self, output: PyTree) -> Array | None:
        """Exclude steps that do not measure the agent's performance from the scores in the training log.

        Args:
            output: The output of `step`.

        Returns:
            A mask `[B]` that is false for the steps to exclude, or None (the default) to exclude none.
        """
        return None

    def read(self, output: PyTree) -> dict[str, Array]:
        """Select the features that the controller and the world model read. They are also recorded.

        Args:
            output: The output of `step`.

        Returns:
            Arrays `[..., n]`, under names that are unique in the agent. The default is `output`, under the faculty's
            name.
        """
        return {str(self.name): output}

    def activity(self, output: PyTree) -> dict[str, Array]:
        """Select the variables to record in addition to the features.

        Args:
            output: The output of `step`.

        Returns:
            Arrays `[B, ...]`, under names that are unique in the agent. The default is none.
        """
        return {}

    def stored(self, output: PyTree) -> PyTree:
        """Select the output to store during acting, so that learning reuses it and never calls `scan`.

        No gradient reaches `step` through a stored output. If `step` has params to learn, store only what does not
        depend on them, and define `recompute_output`.

        Args:
            output: The output of `step`.

        Returns:
            The tree that `recompute_output` receives during learning, or None (the default) to call `scan` instead.
        """
        return None

    def recompute_output(self, state: PyTree, inputs: Inputs, stored: PyTree) -> PyTree:
        """Compute the output during learning from what `stored` selected.

        Args:
            state: The state before the rollout's first step.
            inputs: The inputs of every step, with the leading axes `[T, B]`.
            stored: The result of `stored` on every step.

        Returns:
            The output on every step, which the other methods then receive. The default is `stored`.
        """
        return stored

    def losses(self, output: PyTree, inputs: Inputs, segment: Segment) -> dict[str, Array]:
        """Compute the losses that train on both on-policy and replayed rollouts.

        Args:
            output: The faculty's output on each step, with the leading axes `[T, B]`.
            inputs: Its inputs on each step.
            segment: The rollout.

        Returns:
            The losses by name, already weighted, each `[T, B]`. The default is none.
        """
        return {}

    def policy_losses(self, output: PyTree, features: Features, segment: Segment) -> dict[str, Array]:
        """Compute the losses that train only on on-policy rollouts, and never on replayed ones.

        Args:
            output: The faculty's output on each step, with the leading axes `[T, B]`.
            features: The features of all faculties on each step.
            segment: The rollout.

        Returns:
            The losses by name, already weighted, each `[T, B]`. The default is none.
        """
        return {}

    def bonus(self, output: PyTree) -> Array | None:
        """Compute an intrinsic reward for reaching this step.

        Args:
            output: The output of `step` or of `imagine`.

        Returns:
            The bonus `[...]`, or None (the default). It is in units of the value scale, unless `felt` is defined.
        """
        return None

    @property
    def draws(self) -> int:
        """The number of uniform random numbers that `imagine` needs for one step. The default is 0."""
        return 0

    def imagine(self, output: PyTree, inputs: Inputs, noise: Array) -> tuple[PyTree, Inputs]:
        """Advance the output by one imagined step.

        Args:
            output: The faculty's output on the step before, which may be real or imagined.
            inputs: The inputs that the world model predicts, as updated by the faculties that ran earlier.
            noise: Uniform random numbers in (0, 1), `[..., draws]`.

        Returns:
            The output after the imagined step, and `inputs` updated with anything that this faculty predicts. The
            default returns both unchanged.
        """
        return output, inputs

    def focus(self, features: Features) -> Features:
        """Restrict or change the features that the controller reads. The world model still reads all of them.

        Args:
            features: The features of all faculties, after the `focus` of those that run earlier.

        Returns:
            The controller's features. The default is `features`.
        """
        return features

    def bias(self, output: PyTree, features: Features, logits: Array) -> Array:
        """Modify the actor's logits, before deliberation. This is called only if the actions are discrete.

        Args:
            output: The output of `step` or of `imagine`.
            features: The features of all faculties.
            logits: The actor's logits `[..., A]`, after the `bias` of the faculties that run earlier.

        Returns:
            The modified logits, `[..., A]`. The default is `logits`.
        """
        return logits

    def silences(self, output: PyTree) -> Array | bool:
        """Select the steps on which the actor's output, including every faculty's `bias`, is replaced by zeros.

        With discrete actions, the actor's policy is then uniform.

        Args:
            output: The output of `step` or of `imagine`.

        Returns:
            A mask `[...]` of those steps, or one boolean for all of them. The default is false.
        """
        return False

    def veto(self, output: PyTree, logits: Array) -> Array:
        """Modify the logits after the planner's bias is added. This is called only if the actions are discrete.

        Args:
            output: The output of `step`.
            logits: The logits `[..., A]`, after deliberation and the `veto` of the faculties that run earlier.

        Returns:
            The modified logits, `[..., A]`. The default is `logits`.
        """
        return logits

    def felt(self, output: PyTree) -> Array | None:
        """Compute the faculty's own valuation of the latest outcome, which replaces the task's reward.

        The faculties that run later receive it as `Inputs.reward`, and GEM learns from bonuses alone. It and this
        faculty's `bonus` may have any unit: the value scale tracks it, and GEM divides both by the value scale.

        Args:
            output: The output of `step`.

        Returns:
            The valuation `[...]`, or None (the default) to keep the task's reward.
        """
        return None

    def conclude(self, state: PyTree, inputs: Inputs, ended: Array) -> tuple[PyTree, Array, Array] | None:
        """Process the final inputs of the episodes that have just ended, which `step` never receives.

        GEM calls this only if some faculty defines `felt`, and uses the first result that is not None.

        Args:
            state: The faculty's state after the latest step.
            inputs: The inputs that the latest action led to, with the leading axis `[B]`.
            ended: A mask `[B]` of the environments whose episode has ended. The others must be left unchanged.

        Returns:
            The next state, the `bonus` `[B]` and the `felt` value `[B]`, or None (the default).
        """
        return None

    def lasting(self, state: PyTree) -> PyTree:
        """Select the part of the state that persists across episodes. Override `reset` too, so that it keeps this part.

        The trainer saves its mean over environments with the params, and passes that back as `lifetime`.

        Args:
            state: The faculty's state.

        Returns:
            A tree of arrays `[B, ...]`, or None (the default) if nothing persists.
        """
        return None

    def learned(self, batch: int, naive: PyTree) -> PyTree:
        """Create the persistent part of the state from `lifetime`. Call this from `initial_state`.

        Args:
            batch: The number of environments, B.
            naive: The value to use before training, when `lifetime` is None. It has no axis B.

        Returns:
            `lifetime` or `naive`, with each leaf broadcast to `[B, ...]`.
        """
        lifetime = naive if self.lifetime is None else self.lifetime
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (batch, *leaf.shape)), lifetime)

    def normal(self, inputs: Inputs, *shape: int) -> Array:
        """Sample standard normal noise from a random stream that is specific to this faculty.

        Call this at most once in `step`, since a second call would reuse the same keys.

        Args:
            inputs: The inputs of `step`, which provide the keys.
            *shape: The shape of one environment's noise.

        Returns:
            The noise, `[B, *shape]`.
        """
        assert inputs.keys is not None, "Inputs.keys is None outside acting: define `stored` to sample noise in `step`"
        stream_id = zlib.crc32(str(self.name).encode())

        def sample_one_environment(key: PRNGKey) -> Array:
            return jax.random.normal(jax.random.fold_in(key, stream_id), shape)

        return jax.vmap(sample_one_environment)(inputs.keys)

    def lesion_names(self) -> list[str]:
        """List the names that `--lesion` accepts for this faculty.

        A lesion of the faculty's name sets all its features to zero, and a lesion of a feature's name sets that feature
        to zero. The faculty itself must implement any other lesion, by checking `lesions`.

        Returns:
            The names. The default is the faculty's name alone.
        """
        return [str(self.name)]

    def wiped(self, state: PyTree, batch: int) -> PyTree:
        """Compute the state from which each step starts while the whole faculty is lesioned.

        Args:
            state: The state after the previous step.
            batch: The number of environments, B.

        Returns:
            The state to use instead. The default applies `reset` in every environment.
        """
        return self.reset(state, jnp.ones(batch, bool))

    def blur(self, state: PyTree, noise: Array, keys: PRNGKey) -> PyTree:
        """Add noise to the state. An evaluation with `--noise` calls this before each step.

        Args:
            state: The faculty's state.
            noise: The scalar noise level, from `--noise`.
            keys: One random key for each environment, `[B]`.

        Returns:
            The perturbed state. The default is `state`.
        """
        return state
