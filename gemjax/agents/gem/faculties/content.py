"""The content layer: one slot for each place, which stores a belief about the item there."""

from typing import ClassVar, override

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from gemjax.agents.gem.faculties.expectation import LOGIT_GAIN, ContentOutput, FoveaFaculty, SlotState
from gemjax.agents.gem.faculty import Inputs, compute_salience
from gemjax.modules.layers import Dense
from gemjax.modules.recurrence import Run, clear_by_mask, once
from gemjax.runtime.types import PRNGKey
from gemjax.runtime.xla_hints import add_barrier, concatenate_arrays

SIMILARITY_GAIN = 3.0
"""The scale of the feature `similarity`."""

SIMILARITY_EPSILON_PER_GROUP = 0.05
"""Added to a slot's squared norm once for each group, so that its cosines go to zero as the slot empties."""

FEATURE_GATE_GAIN = 10.0
"""Speeds up the learning of the feature gates, since Adam updates every parameter at about the same rate."""

# These shift the logits of the gates, so that the write gate starts at 0.95 and the read gate at 0.27.
WRITE_GATE_OFFSET = 3
READ_GATE_THRESHOLD = 1


class ContentFaculty(FoveaFaculty):
    """A decaying belief at each place, written from the fovea through learned attention gates.

        write = place_code * salience * write_gate
        keep = decay * (1 + refresh * refresh_gate * place_code * (1 - salience) * (1 - strength))
        logits' = (1 - write) * keep * logits + write * encode(feature_gate * fovea)
        strength' = (1 - write) * keep * strength + write

    The controller reads the gated belief at the current place (`content`), each slot's `strength`, and the cosine
    `similarity` of every pair of slots. The similarity is gemjax's addition: in the original description of GEM, the
    critic has to learn the comparison.
    """

    fallback_class: ClassVar = FoveaFaculty

    @property
    def has_similarity(self) -> bool:
        """Whether the feature `similarity` is computed. It requires the location layer, for more than one slot."""
        return bool(self.settings.similarity and self.agent.location.enabled)

    @override
    def initial_state(self, batch: int) -> SlotState:
        slot_count = self.agent.location.slots if self.agent.location.enabled else 1
        return SlotState(
            logits=jnp.zeros((batch, slot_count, self.beliefs.feature_count)),
            strength=jnp.zeros((batch, slot_count)),
        )

    @override
    @nn.compact
    def unroll(
        self, state: SlotState | None, inputs: Inputs, first: Array | None, run: Run
    ) -> tuple[SlotState, ContentOutput]:
        assert state is not None  # Only the fallback has no slots.
        place_code = inputs.others["location"].code
        chex.assert_equal_shape_suffix([place_code, state.strength], 1)

        fovea = jnp.zeros_like(inputs.fovea) if "content" in self.lesions else inputs.fovea
        salience = compute_salience(fovea)[..., None]
        write_gate = refresh_gate = read_gate = jnp.ones(())
        if self.settings.attention:
            fovea = self._apply_feature_gate(fovea)
            write_gate, refresh_gate, read_gate = self._compute_gates(inputs)
        observed_logits = self._encode_fovea(fovea)

        write_weights = place_code * salience * write_gate
        refresh_weights = place_code * (1 - salience) * refresh_gate
        strength, retention = self._update_strength(state.strength, write_weights, refresh_weights, first, run)
        # `retention` is zero on an episode's first step, so the logits need no separate reset.
        logits = run(_update_slot_logits, state.logits, (retention, write_weights, observed_logits), None)
        slots = SlotState(logits=logits, strength=strength)

        recalled_evidence = self.beliefs.compute_evidence(slots.recall_logits(place_code))
        features = {"content": read_gate * recalled_evidence, "strength": strength}
        if self.has_similarity:
            features["similarity"] = self._compute_similarity(slots)
        bonus = self._compute_curiosity_bonus(state, slots, place_code) if run is once else None
        return slots, ContentOutput(features=features, slots=slots, observed_logits=observed_logits, bonus=bonus)

    @override
    def bonus(self, output: ContentOutput) -> Array | None:
        return output.bonus

    @override
    def activity(self, output: ContentOutput) -> dict[str, Array]:
        assert output.slots is not None
        evidence = self.beliefs.compute_evidence(output.slots.logits)
        return super().activity(output) | {"slots": evidence.reshape(len(evidence), -1)}

    @override
    def lesion_names(self) -> list[str]:
        names = ["content"]
        if self.has_similarity:
            names.append("similarity")
        return names

    @override
    def blur(self, state: SlotState, noise: Array, keys: PRNGKey) -> SlotState:
        def sample_logit_noise(key: PRNGKey) -> Array:
            return jax.random.normal(key, state.logits.shape[1:])

        # The Gaussian noise is scaled by `strength`, so that an empty slot stays empty.
        logit_noise = noise * state.strength[..., None] * jax.vmap(sample_logit_noise)(keys)
        return state.replace(logits=state.logits + logit_noise)

    def _apply_feature_gate(self, fovea: Array) -> Array:
        """Return `fovea` with each feature scaled by a learned factor between 0 and 2, which starts at 1."""
        gate_logits = FEATURE_GATE_GAIN * self.param("feature_gate", nn.initializers.zeros, fovea.shape[-1:])
        return fovea * 2 * nn.sigmoid(gate_logits)

    def _compute_gates(self, inputs: Inputs) -> tuple[Array, Array, Array]:
        """Return the write gate `[..., 1]`, the refresh gate `[..., 1]` and the read gate `[..., D]`."""
        gate_layer = Dense(2 + self.beliefs.feature_count, kernel_init=nn.initializers.zeros, name="gates")
        gate_logits = gate_layer(self._build_gate_inputs(inputs))
        write_gate = nn.sigmoid(gate_logits[..., :1] + WRITE_GATE_OFFSET)
        refresh_gate = nn.sigmoid(gate_logits[..., 1:2])
        read_gate = nn.sigmoid(gate_logits[..., 2:] - READ_GATE_THRESHOLD)
        return write_gate, refresh_gate, read_gate

    @nn.nowrap
    def _build_gate_inputs(self, inputs: Inputs) -> Array:
        """Return the location, joined with the templates' output, and the timeline if the location has no history."""
        location = inputs.others["location"].location
        contexts = []
        if "templates" in inputs.others:
            contexts.append(inputs.others["templates"])
        if "timeline" in inputs.others and self.agent.location.history is None:
            contexts.append(inputs.others["timeline"][..., 0, :])
        leading_shape = location.shape[:-1]
        contexts = [jnp.broadcast_to(context, (*leading_shape, context.shape[-1])) for context in contexts]
        return jnp.concatenate([location, *contexts], -1)

    def _encode_fovea(self, fovea: Array) -> Array:
        """Return the belief logits `[..., D]` for `fovea` `[..., F]`."""
        encoder = Dense(
            self.beliefs.feature_count, use_bias=False, kernel_init=nn.initializers.orthogonal(), name="encoder"
        )
        return LOGIT_GAIN * encoder(fovea)

    @nn.nowrap
    def _update_strength(
        self, strength: Array, write_weights: Array, refresh_weights: Array, first: Array | None, run: Run
    ) -> tuple[Array, Array]:
        """Return each slot's next strength, and the fraction of its old content that it retains, as `[..., K]`."""
        decay_time = self.settings.decay_time
        refresh_rate = self.settings.refresh
        decay = 1.0 if decay_time is None else jnp.exp(-1 / decay_time)
        # Zero retention empties the slots at the start of an episode, and is cheaper than clearing their logits.
        base_retention = clear_by_mask(decay * (1 - write_weights), first)

        def advance_strength(
            carry: tuple[Array, Array], step_inputs: tuple[Array, Array, Array]
        ) -> tuple[Array, Array]:
            previous_strength, _ = carry
            retention, write_weight, refresh_weight = step_inputs
            if refresh_rate is not None:
                retention = retention * (1 + refresh_rate * refresh_weight * (1 - previous_strength))
            return retention * previous_strength + write_weight, retention

        # XLA vectorises the loop body when the axes B and K are merged into one.
        flat_strength = _merge_last_two_axes(strength)
        flat_inputs = tuple(map(_merge_last_two_axes, (base_retention, write_weights, refresh_weights)))
        # The second element of the carry only outputs the retention, so its initial value is unused.
        initial_carry = (flat_strength, flat_strength)
        next_strength, retention = add_barrier(run(advance_strength, initial_carry, add_barrier(flat_inputs), None))
        return next_strength.reshape(write_weights.shape), retention.reshape(write_weights.shape)

    def _compute_similarity(self, slots: SlotState) -> Array:
        """Return the scaled cosine `[..., K * (K - 1) / 2]` between the beliefs of each pair of slots."""
        slot_count = slots.logits.shape[-2]
        evidence = add_barrier(self.beliefs.compute_evidence(slots.logits))
        # A broadcast product and a sum are faster than a batch of small matrix products.
        dot_products = add_barrier((evidence[..., :, None, :] * evidence[..., None, :, :]).sum(-1))
        epsilon = SIMILARITY_EPSILON_PER_GROUP * self.beliefs.group_count
        inverse_norms = add_barrier(jax.lax.rsqrt((evidence**2).sum(-1) + epsilon))
        cosines = add_barrier(dot_products * inverse_norms[..., :, None] * inverse_norms[..., None, :])
        upper_triangle_rows = [cosines[..., row, row + 1 :] for row in range(slot_count - 1)]
        return SIMILARITY_GAIN * concatenate_arrays(upper_triangle_rows)

    def _compute_curiosity_bonus(self, previous_slots: SlotState, slots: SlotState, place_code: Array) -> Array | None:
        """Return the annealed bonus for the decrease in ambiguity at the current place, or None if it is disabled."""
        curiosity = self.agent.curiosity
        if not curiosity.enabled:
            return None
        previous_ambiguity = self.beliefs.ambiguity(previous_slots.recall_logits(place_code))
        ambiguity = self.beliefs.ambiguity(slots.recall_logits(place_code))
        annealed_weight = curiosity.weight * nn.relu(1 - self.trained_steps / curiosity.anneal_steps)
        return annealed_weight * nn.relu(previous_ambiguity - ambiguity)


def _update_slot_logits(logits: Array, step_inputs: tuple[Array, Array, Array]) -> Array:
    retention, write_weights, observed_logits = step_inputs
    return retention[..., None] * logits + write_weights[..., None] * observed_logits[..., None, :]


def _merge_last_two_axes(array: Array) -> Array:
    return array.reshape(*array.shape[:-2], -1)
