"""GEM's hidden state `h`, which its faculties compute in sequence on a real, a stored or an imagined step."""

from collections.abc import Callable, Iterable
from typing import override

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array
from jax.lax import stop_gradient

from gemjax.agents.gem.faculty import Faculty, Inputs, compute_salience
from gemjax.agents.interface import Appraisal, Segment, merge_disjoint_dicts
from gemjax.modules.distributions import Categorical, Distribution
from gemjax.modules.layers import Features
from gemjax.runtime.errors import InputError
from gemjax.runtime.types import PRNGKey, PyTree

FacultyStates = dict[str, PyTree]
"""The state of each faculty, by name."""

FacultyRunner = Callable[[str, Faculty, Inputs], tuple[PyTree, Inputs]]
"""A function of a faculty's name, the faculty and its inputs. It returns the output, and the next faculty's inputs."""


class HiddenState(struct.PyTreeNode):
    """The outputs of all faculties on one step, or on each step of a sequence.

    Attributes:
        outputs: The output of each faculty, by name.
        features: The features that the controller and the world model read. They include the block `signals`, which
            holds the salience and the reward.
        inputs: The inputs after any changes by the faculties, without `others` and `keys`.
    """

    outputs: dict[str, PyTree]
    features: Features
    inputs: Inputs


def _sum_optional_arrays(values: Iterable[Array | None]) -> Array | None:
    """Return the sum of the `values` that are not None, or None if there are no such values."""
    arrays = [value for value in values if value is not None]
    return sum(arrays[1:], arrays[0]) if arrays else None


def _attach_dependency_outputs(inputs: Inputs, faculty: Faculty, outputs: dict[str, PyTree]) -> Inputs:
    """Return `inputs` with `others` set to the `outputs` that `faculty.reads` names."""
    return inputs.replace(others={name: outputs[name] for name in faculty.reads if name in outputs})


def _read_features(name: str, faculty: Faculty, output: PyTree) -> dict[str, Array]:
    """Return the faculty's features, with zeros for any that are lesioned by their own name or by the faculty's."""
    features = {}
    for feature_name, feature in faculty.read(output).items():
        is_lesioned = name in faculty.lesions or feature_name in faculty.lesions
        features[feature_name] = jnp.zeros_like(feature) if is_lesioned else feature
    return features


class FacultyStack(nn.Module):
    """GEM's enabled faculties. Each method calls one method of `Faculty` on all of them, and combines the results.

    Attributes:
        faculty_factory: A function that creates the faculties by name, in the order in which they run.
        felt_scale: The divisor of `Faculty.felt`, and of the `bonus` of a faculty that defines `felt`.
    """

    faculty_factory: Callable[[], dict[str, Faculty]]
    felt_scale: float | Array = 1.0

    @override
    def setup(self) -> None:
        """Create the faculties.

        Raises:
            InputError: If a faculty does not support the task.
        """
        self.all = self.faculty_factory()
        for name, faculty in self.all.items():
            if not faculty.applies(faculty.spec):
                raise InputError(f"agent.{name}.enabled: this needs {faculty.needs}. Set it to false.")

    @property
    def draws(self) -> int:
        """The number of uniform random numbers that `imagine_step` needs."""
        return sum(faculty.draws for faculty in self.all.values())

    def _pair_with_outputs(self, hidden: HiddenState) -> list[tuple[Faculty, PyTree]]:
        return [(faculty, hidden.outputs[name]) for name, faculty in self.all.items()]

    def _run_faculties(self, inputs: Inputs, run_faculty: FacultyRunner) -> HiddenState:
        """Return the hidden state that results from calling `run_faculty` on each faculty in order."""
        outputs: dict[str, PyTree] = {}
        feature_groups = []
        for name, faculty in self.all.items():
            output, inputs = run_faculty(name, faculty, _attach_dependency_outputs(inputs, faculty, outputs))
            outputs[name] = output
            # On an imagined step the reward is the world model's prediction, which is already of `felt`.
            is_imagined = inputs.first is None
            felt = None if is_imagined else faculty.felt(output)
            if felt is not None:
                inputs = inputs.replace(reward=felt / self.felt_scale)
            feature_groups.append(_read_features(name, faculty, output))
        feature_groups.append({"signals": jnp.stack([compute_salience(inputs.fovea), inputs.reward], -1)})

        # An output that imagination left unchanged lacks the extra leading axes of the imagined inputs.
        blocks = {
            name: jnp.broadcast_to(block, (*inputs.reward.shape, block.shape[-1]))
            for name, block in merge_disjoint_dicts(feature_groups).items()
        }
        return HiddenState(outputs=outputs, features=Features(blocks), inputs=inputs.replace(others={}, keys=None))

    def _compute_bonus(self, faculty: Faculty, output: PyTree) -> Array | None:
        """Return the faculty's bonus in units of the value scale."""
        bonus = faculty.bonus(output)
        if bonus is None or faculty.felt(output) is None:
            return bonus
        return bonus / self.felt_scale

    def create_initial_states(self, batch_size: int) -> FacultyStates:
        """Create the states at the start of an episode.

        Args:
            batch_size: The number of environments, B.

        Returns:
            Each faculty's `initial_state`.
        """
        return {name: faculty.initial_state(batch_size) for name, faculty in self.all.items()}

    def create_training_states(self, batch_size: int) -> FacultyStates:
        """Create the states at the start of a training run.

        Args:
            batch_size: The number of environments, B.

        Returns:
            Each faculty's `training_state`.
        """
        return {name: faculty.training_state(batch_size) for name, faculty in self.all.items()}

    def get_lasting_states(self, states: FacultyStates) -> FacultyStates:
        """Select the parts of the states that persist across episodes.

        Args:
            states: The faculties' states.

        Returns:
            Each faculty's `lasting` state, which is None if it has none.
        """
        return {name: faculty.lasting(states[name]) for name, faculty in self.all.items()}

    def blur_states(self, states: FacultyStates, noise: Array, keys: PRNGKey) -> FacultyStates:
        """Apply one step of `--noise` to the states.

        Args:
            states: The faculties' states.
            noise: The scalar noise level.
            keys: One random key for each environment, `[B]`.

        Returns:
            Each faculty's state after `blur`.
        """
        return {name: faculty.blur(states[name], noise, keys) for name, faculty in self.all.items()}

    def run_step(self, states: FacultyStates, inputs: Inputs) -> tuple[FacultyStates, HiddenState]:
        """Run one step of acting. A lesioned faculty starts the step from its `wiped` state.

        Args:
            states: The states after the previous step.
            inputs: The inputs of this step, with the leading axis `[B]`.

        Returns:
            The next states, and the hidden state.
        """
        next_states = {}

        def step_faculty(name: str, faculty: Faculty, inputs: Inputs) -> tuple[PyTree, Inputs]:
            state = states[name]
            if name in faculty.lesions:
                state = faculty.wiped(state, len(inputs.reward))
            next_states[name], output = faculty(state, inputs, inputs.first)
            return output, inputs

        hidden = self._run_faculties(inputs, step_faculty)
        return next_states, hidden

    def scan_sequence(self, states: FacultyStates, inputs: Inputs, stored_outputs: dict[str, PyTree]) -> HiddenState:
        """Recompute the hidden state over a stored rollout.

        Args:
            states: The states before the first step.
            inputs: The inputs of every step, with the leading axes `[T, B]`.
            stored_outputs: The outputs that were stored during acting, by name. Those faculties are not scanned.

        Returns:
            The hidden state on each step.
        """

        def scan_faculty(name: str, faculty: Faculty, inputs: Inputs) -> tuple[PyTree, Inputs]:
            if name in stored_outputs:
                return faculty.recompute_output(states[name], inputs, stored_outputs[name]), inputs
            _, outputs = faculty.scan(states[name], inputs, inputs.first)
            return outputs, inputs

        return self._run_faculties(inputs, scan_faculty)

    def imagine_step(self, hidden: HiddenState, inputs: Inputs, noise: Array) -> tuple[HiddenState, Array | None]:
        """Advance the hidden state by one imagined step.

        Args:
            hidden: The hidden state before the step.
            inputs: The inputs that the world model sampled.
            noise: Uniform random numbers, `[..., draws]`. Each faculty consumes its own `draws` of them, in order.

        Returns:
            The next hidden state, and the summed bonus `[...]` of the faculties whose output changed, if there is any.
        """
        bonuses = []
        remaining_noise = noise

        def imagine_faculty(name: str, faculty: Faculty, inputs: Inputs) -> tuple[PyTree, Inputs]:
            nonlocal remaining_noise
            previous_output = hidden.outputs[name]
            output, inputs = faculty.imagine(previous_output, inputs, remaining_noise[..., : faculty.draws])
            remaining_noise = remaining_noise[..., faculty.draws :]
            if output is not previous_output:  # an unchanged output would repeat the bonus of the previous step
                bonuses.append(self._compute_bonus(faculty, output))
            return output, inputs

        next_hidden = self._run_faculties(inputs, imagine_faculty)
        return next_hidden, _sum_optional_arrays(bonuses)

    def conclude_episodes(
        self, states: FacultyStates, inputs: Inputs, ended: Array
    ) -> tuple[FacultyStates, Appraisal | None]:
        """Pass the final inputs of episodes to the first faculty whose `conclude` handles them.

        Args:
            states: The states after the latest step.
            inputs: The inputs that the latest action led to, with the leading axis `[B]`.
            ended: A mask `[B]` of the environments whose episode has ended.

        Returns:
            The next states and an appraisal of value 0, or `(states, None)` if no faculty handles the inputs.
        """
        for name, faculty in self.all.items():
            conclusion = faculty.conclude(states[name], inputs, ended)
            if conclusion:
                state, bonus, felt = conclusion
                bonus, felt = jax.tree.map(lambda value: value / self.felt_scale, (bonus, felt))
                return states | {name: state}, Appraisal(value=jnp.zeros(len(ended)), bonus=bonus, felt=felt)
        return states, None

    def collect_stored_outputs(self, hidden: HiddenState) -> dict[str, PyTree]:
        """Collect the outputs that `scan_sequence` will reuse instead of recomputing.

        Args:
            hidden: The hidden state on a step of acting.

        Returns:
            The result of each faculty's `stored` that is not None, by name.
        """
        outputs = {str(faculty.name): faculty.stored(output) for faculty, output in self._pair_with_outputs(hidden)}
        return {name: output for name, output in outputs.items() if output is not None}

    def collect_activity(self, hidden: HiddenState) -> tuple[dict[str, Array], dict[str, Array]]:
        """Collect the variables for recordings and for the training log.

        Args:
            hidden: The hidden state on a step of acting.

        Returns:
            All features together with each faculty's `activity`, and the subset of those that is `logged`.
        """
        faculty_activities = [faculty.activity(output) for faculty, output in self._pair_with_outputs(hidden)]
        activity = merge_disjoint_dicts([hidden.features.blocks, *faculty_activities])
        logged_names = {name for faculty in self.all.values() for name in faculty.logged}
        metrics = {name: value for name, value in activity.items() if name in logged_names}
        return activity, metrics

    def build_appraisal(self, hidden: HiddenState, value: Array) -> Appraisal:
        """Combine the critic's value with the faculties' rewards.

        Args:
            hidden: The hidden state.
            value: The critic's value, `[...]`.

        Returns:
            An appraisal with the sums of the faculties' `bonus` and `felt`, in units of the value scale.
        """
        pairs = self._pair_with_outputs(hidden)
        bonus = _sum_optional_arrays(self._compute_bonus(faculty, output) for faculty, output in pairs)
        felt = _sum_optional_arrays(faculty.felt(output) for faculty, output in pairs)
        if felt is not None:
            felt = felt / self.felt_scale
        return Appraisal(value=value, bonus=bonus, felt=felt)

    def compute_scored_mask(self, hidden: HiddenState) -> Array | None:
        """Find the steps that count towards the scores in the training log.

        Args:
            hidden: The hidden state on a step of acting.

        Returns:
            The conjunction `[B]` of the faculties' `scored` masks, or None if no faculty has one.
        """
        optional_masks = [faculty.scored(output) for faculty, output in self._pair_with_outputs(hidden)]
        masks = [mask for mask in optional_masks if mask is not None]
        return jnp.stack(masks).all(0) if masks else None

    def compute_silenced_mask(self, hidden: HiddenState) -> Array:
        """Find the steps on which any faculty `silences` the actor.

        Args:
            hidden: The hidden state.

        Returns:
            A mask `[...]`, which is a scalar if every faculty returns one boolean.
        """
        mask: Array | bool = False
        for faculty, output in self._pair_with_outputs(hidden):
            mask = mask | faculty.silences(output)
        return jnp.asarray(mask)

    def stop_shielded_gradients(self, hidden: HiddenState) -> HiddenState:
        """Stop the gradient through the features that any faculty lists as `shielded`.

        Args:
            hidden: The hidden state.

        Returns:
            A hidden state with the same values, for the world model's losses.
        """
        blocks = hidden.features.blocks
        shielded_names = [name for faculty in self.all.values() for name in faculty.shielded]
        if not shielded_names:
            return hidden  # keeping the same `Features` object reuses its cached concatenation
        shielded_blocks = {name: stop_gradient(blocks[name]) for name in shielded_names}
        return hidden.replace(features=Features(blocks | shielded_blocks))

    def select_controller_features(self, hidden: HiddenState) -> Features:
        """Apply each faculty's `focus` in order.

        Args:
            hidden: The hidden state.

        Returns:
            The features that the controller reads.
        """
        features = hidden.features
        for faculty in self.all.values():
            features = faculty.focus(features)
        return features

    def apply_biases(self, hidden: HiddenState, policy: Distribution) -> Distribution:
        """Apply each faculty's `bias` in order.

        Args:
            hidden: The hidden state.
            policy: The actor's policy, before deliberation.

        Returns:
            The policy with modified logits, or `policy` itself if it is not categorical.
        """
        if not isinstance(policy, Categorical):
            return policy
        logits = policy.logits
        for faculty, output in self._pair_with_outputs(hidden):
            logits = faculty.bias(output, hidden.features, logits)
        return Categorical(logits)

    def apply_vetoes(self, hidden: HiddenState, policy: Distribution) -> Distribution:
        """Apply each faculty's `veto` in order.

        Args:
            hidden: The hidden state.
            policy: The policy after deliberation.

        Returns:
            The policy with modified logits, or `policy` itself if it is not categorical.
        """
        if not isinstance(policy, Categorical):
            return policy
        logits = policy.logits
        for faculty, output in self._pair_with_outputs(hidden):
            logits = faculty.veto(output, logits)
        return Categorical(logits)

    def compute_losses(self, hidden: HiddenState, segment: Segment) -> dict[str, Array]:
        """Compute the faculties' `losses`.

        Args:
            hidden: The hidden state on each step of `segment`.
            segment: The rollout.

        Returns:
            The weighted losses by name, each `[T, B]`.
        """
        losses = []
        for faculty, output in self._pair_with_outputs(hidden):
            inputs = _attach_dependency_outputs(hidden.inputs, faculty, hidden.outputs)
            losses.append(faculty.losses(output, inputs, segment))
        return merge_disjoint_dicts(losses)

    def compute_policy_losses(self, hidden: HiddenState, segment: Segment) -> dict[str, Array]:
        """Compute the faculties' `policy_losses`.

        Args:
            hidden: The hidden state on each step of `segment`.
            segment: The rollout.

        Returns:
            The weighted losses by name, each `[T, B]`.
        """
        pairs = self._pair_with_outputs(hidden)
        losses = [faculty.policy_losses(output, hidden.features, segment) for faculty, output in pairs]
        return merge_disjoint_dicts(losses)
