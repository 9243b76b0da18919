"""The item memory of the subject-like GEM: noisy traces that share one resource, read by accumulating evidence."""

from typing import override

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gemjax.agents.gem.faculty import Faculty, Inputs
from gemjax.runtime.xla_hints import add_barrier
from gemjax.settings.faculties import ItemSettings
from gemjax.settings.task_spec import TaskSpec

PLACE_CONCENTRATION = 20.0
"""The concentration of the von Mises kernel with which a cue selects the traces near its place."""

COLOUR_CONCENTRATION = 3.0
"""The concentration of the von Mises kernel that measures the similarity of two colours."""

CHANCE_SIMILARITY = float(np.i0(COLOUR_CONCENTRATION) / np.exp(COLOUR_CONCENTRATION))
"""The mean similarity of two independent, uniformly distributed colours."""

AGE_CELL_PEAKS = np.array([3, 6, 12, 24], np.float32)
"""The preferred ages, in steps, of the cells that pool traces by age."""

AGE_TUNING_EXPONENT = 4
"""The sharpness of those cells' tuning to age."""

POOL_COUNT = 1 + len(AGE_CELL_PEAKS)
"""The number of pools of traces: one of all traces, and one for each age cell."""

COLOUR_SIZE = 2
"""The size of a colour vector, which is the cosine and the sine of its angle."""

MIN_RESOURCE_SHARE = 1e-4
"""The lower bound on a trace's share of the resource when its strength is computed. It keeps the drift finite."""

READ_GAIN = 3.0
"""The scale of every feature except `ready`."""


class ItemTraces(struct.PyTreeNode):
    """A ring buffer of traces, in which a new trace replaces the oldest.

    Attributes:
        colour: `[B, traces]` The remembered colour, in radians.
        place: `[B, traces]` The remembered place on the ring, in radians.
        is_on_ring: `[B, traces]` Whether the item was on the ring, as opposed to the centre.
        resource_logit: `[B, traces]` The logarithm of the trace's unnormalised share of the resource.
        attention_noise: `[B, traces]` A standard normal sample of how well the item was attended.
        age: `[B, traces]` The steps since the item left the view, counted from 1. It is 0 for an unused trace.
        item_count: `[B]` The number of items stored in this episode.
    """

    colour: Array
    place: Array
    is_on_ring: Array
    resource_logit: Array
    attention_noise: Array
    age: Array
    item_count: Array

    @property
    def resource_share(self) -> Array:
        """Each trace's share `[B, traces]` of the resource. It is 0 for an unused trace."""
        return jax.nn.softmax(self.resource_logit, where=self.age > 0)


class ItemsState(struct.PyTreeNode):
    """The state of `ItemsFaculty`.

    Attributes:
        traces: The stored items.
        last_colours: `[B, places + 1, 2]` The last step's colour vector at each place on the ring, and then at the
            centre. An empty place is all zeros.
        evidence: `[B, 2 + POOL_COUNT]` The sum of the samples since the prompt appeared: the recalled colour vector,
            and then the familiarity in each pool.
        sample_count: `[B]` The number of samples in `evidence`.
    """

    traces: ItemTraces
    last_colours: Array
    evidence: Array
    sample_count: Array


class ItemsFaculty(Faculty):
    """A limited and noisy memory for coloured items on a ring. It has no learned parameters.

    An item is stored as a trace when it leaves the view. On each step, the trace's colour and place drift:

        strength = softmax(resource_logit) ^ sharing
        deviation = noise * exp(-variability * attention_noise) / strength
        colour' = colour + Normal(0, deviation)
        place' = place + Normal(0, binding * deviation)

    A cue retrieves the colours of the traces near its place. A probe measures its similarity to the traces, pooled by
    age. Each step of a prompt gives one noisy sample of both, whose signal is proportional to `strength`. Once the
    accumulated evidence reaches a bound, the controller receives the means of the samples, and it learns to map them
    to answers.

    This faculty is gemjax's addition to GEM. docs/explanation/human-findings.md has the remaining equations.
    """

    schema = ItemSettings
    needs = "a task that shows colours on a ring, as the paradigms do"

    @property
    def place_angles(self) -> np.ndarray:
        """The angle `[places]` of each place on the ring, in radians."""
        place_count = dict(self.spec.entry_sizes)["cue"]
        return np.linspace(0, 2 * np.pi, place_count, endpoint=False, dtype=np.float32)

    @override
    def applies(self, spec: TaskSpec) -> bool:
        return spec.has_ring

    @override
    def initial_state(self, batch: int) -> ItemsState:
        trace_zeros = jnp.zeros((batch, self.settings.traces))
        zero_counts = jnp.zeros(batch, jnp.int32)
        traces = ItemTraces(
            colour=trace_zeros,
            place=trace_zeros,
            is_on_ring=trace_zeros > 0,
            resource_logit=trace_zeros,
            attention_noise=trace_zeros,
            age=trace_zeros,
            item_count=zero_counts,
        )
        return ItemsState(
            traces=traces,
            last_colours=jnp.zeros((batch, len(self.place_angles) + 1, COLOUR_SIZE)),
            evidence=jnp.zeros((batch, COLOUR_SIZE + POOL_COUNT)),
            sample_count=zero_counts,
        )

    @override
    def step(self, state: ItemsState, inputs: Inputs) -> tuple[ItemsState, dict[str, Array]]:
        colours = inputs.fovea.reshape(state.last_colours.shape)
        cue = inputs.observation[:, self.spec.get_entry_slice("cue")]
        prompt = inputs.observation[:, self.spec.get_entry_slice("prompt")]
        drift_noise, retrieval_noise, attention_noise = self._sample_noise(inputs, position_count=colours.shape[1])

        is_leaving = (colours != state.last_colours).any(-1) & state.last_colours.any(-1)
        traces = self._store_items(state.traces, state.last_colours, is_leaving, attention_noise)
        traces = self._apply_drift(traces, drift_noise)

        probe = prompt * colours.sum(1)
        cue_weights, recalled_colour = self._recall_colour(traces, cue, retrieval_noise[:, :COLOUR_SIZE])
        familiarity, load = self._sample_familiarity(traces, probe, retrieval_noise[:, COLOUR_SIZE:])
        # Multiplying by `prompt` resets the accumulators on every step without a prompt.
        evidence = prompt * (state.evidence + jnp.concatenate([recalled_colour, familiarity], -1))
        sample_count = (prompt[:, 0] > 0) * (state.sample_count + 1)

        has_prompt_ended = (state.sample_count > sample_count)[:, None]
        cue_gain = self.settings.refresh * cue_weights * (1 - prompt)
        logit_change = cue_gain - self.settings.release * has_prompt_ended
        traces = traces.replace(resource_logit=traces.resource_logit + logit_change)

        trace_count = (traces.age > 0).sum(-1, keepdims=True)
        features = self._compute_features(evidence, sample_count[:, None], probe, load, trace_count)
        next_state = ItemsState(traces=traces, last_colours=colours, evidence=evidence, sample_count=sample_count)
        return next_state, features | {"shares": traces.resource_share}

    @override
    def stored(self, output: dict[str, Array]) -> dict[str, Array]:
        return self.read(output)

    @override
    def read(self, output: dict[str, Array]) -> dict[str, Array]:
        return {name: feature for name, feature in output.items() if name != "shares"}

    @override
    def activity(self, output: dict[str, Array]) -> dict[str, Array]:
        return {"shares": output["shares"]}

    @override
    def lesion_names(self) -> list[str]:
        return ["items", "familiarity"]

    def _sample_noise(self, inputs: Inputs, position_count: int) -> list[Array]:
        """Return normal noise for drift `[B, 2 * traces]`, retrieval `[B, 2 + traces]` and attention `[B, positions]`.

        `Faculty.normal` may be called only once in a step, so one draw is split.
        """
        drift_size = 2 * self.settings.traces
        retrieval_size = COLOUR_SIZE + self.settings.traces
        noise = self.normal(inputs, drift_size + retrieval_size + position_count)
        return jnp.split(noise, [drift_size, drift_size + retrieval_size], 1)

    def _store_items(self, traces: ItemTraces, colours: Array, is_leaving: Array, attention_noise: Array) -> ItemTraces:
        """Return `traces`, one step older, with a new trace for each position where `is_leaving` `[B, places + 1]`."""
        settings = self.settings
        capacity = settings.traces
        leaving_ranks = is_leaving.cumsum(1)
        trace_indices = (traces.item_count[:, None] + leaving_ranks - 1) % capacity
        is_stored = is_leaving & (leaving_ranks <= capacity)
        # `write_mask` `[B, places + 1, traces]` assigns each stored item to one trace.
        write_mask = is_stored[..., None] & (trace_indices[..., None] == np.arange(capacity))
        is_new = write_mask.any(1)

        def write_new_traces(trace_values: Array, item_values: Array | np.ndarray) -> Array:
            return jnp.where(is_new, (write_mask * item_values[..., None]).sum(1), trace_values)

        # Each new item takes resource from the older traces of a similar colour.
        similarities = _compute_colour_similarity(_to_unit_vectors(traces.colour)[:, None], colours)
        interference = (is_leaving[..., None] * similarities).sum(1)
        old_resource_logits = traces.resource_logit - settings.overwriting * interference
        new_resource_logits = jnp.log(settings.uptake) + settings.spread * attention_noise

        colour_angles = add_barrier(jnp.arctan2(colours[..., 1], colours[..., 0]))
        position_angles = np.append(self.place_angles, np.float32(0))  # The centre has the placeholder angle 0.
        is_from_centre = write_mask[:, -1]
        traces = ItemTraces(
            colour=write_new_traces(traces.colour, colour_angles),
            place=write_new_traces(traces.place, position_angles),
            is_on_ring=jnp.where(is_new, ~is_from_centre, traces.is_on_ring),
            resource_logit=write_new_traces(old_resource_logits, new_resource_logits),
            attention_noise=write_new_traces(traces.attention_noise, attention_noise),
            age=jnp.where(is_new, 1, traces.age + (traces.age > 0)),
            item_count=traces.item_count + leaving_ranks[:, -1],
        )

        # After a write, `exp(resource_logit)` is normalised to sum to 1, which is the unit of `uptake`.
        has_new_trace = is_new.any(1, keepdims=True)
        normalised_logits = jnp.log(traces.resource_share + 1e-30)
        return traces.replace(resource_logit=jnp.where(has_new_trace, normalised_logits, traces.resource_logit))

    def _apply_drift(self, traces: ItemTraces, drift_noise: Array) -> ItemTraces:
        """Return `traces` after one step of the random walk of their colours and places."""
        settings = self.settings
        colour_noise, place_noise = jnp.split(drift_noise, 2, 1)
        # On its first step, a trace receives the variance of `encoding` additional steps.
        variance_factor = 1 + settings.encoding * (traces.age == 1)
        attention_factor = jnp.exp(-settings.variability * traces.attention_noise)
        deviation = settings.noise * jnp.sqrt(variance_factor) * attention_factor / self._compute_strength(traces)
        return traces.replace(
            colour=traces.colour + deviation * colour_noise,
            place=traces.place + settings.binding * deviation * place_noise,
        )

    def _compute_strength(self, traces: ItemTraces) -> Array:
        return jnp.maximum(traces.resource_share, MIN_RESOURCE_SHARE) ** self.settings.sharing

    def _recall_colour(self, traces: ItemTraces, cue: Array, noise: Array) -> tuple[Array, Array]:
        """Return each trace's weight `[B, traces]` under `cue`, and a noisy sample `[B, 2]` of the cued colour."""
        has_cue = cue.any(-1, keepdims=True)
        cued_angle = (cue * self.place_angles).sum(-1, keepdims=True)
        retrieval_logits = traces.resource_logit + PLACE_CONCENTRATION * jnp.cos(traces.place - cued_angle)
        cue_weights = jax.nn.softmax(retrieval_logits, where=traces.is_on_ring & has_cue)
        signal_weights = cue_weights * self._compute_strength(traces)
        colour = (signal_weights[..., None] * _to_unit_vectors(traces.colour)).sum(1)
        return cue_weights, colour + has_cue * self.settings.retrieval_noise * noise

    def _sample_familiarity(self, traces: ItemTraces, probe: Array, noise: Array) -> tuple[Array, Array]:
        """Return a noisy sample of the familiarity of `probe`, and the total strength, as `[B, POOL_COUNT]` each."""
        is_used = traces.age[:, None] > 0
        relative_ages = traces.age[:, None] / AGE_CELL_PEAKS[:, None]
        age_tuning = (relative_ages * jnp.exp(1 - relative_ages)) ** AGE_TUNING_EXPONENT
        has_probe = probe.any(-1)
        pool_weights = jnp.concatenate([is_used, age_tuning], 1) * has_probe[:, None, None]

        strength = self._compute_strength(traces)
        similarity = _compute_colour_similarity(_to_unit_vectors(traces.colour), probe)
        trace_familiarity = strength * similarity + self.settings.retrieval_noise * noise
        familiarity = (pool_weights * trace_familiarity[:, None]).sum(-1)
        load = (pool_weights * strength[:, None]).sum(-1)
        return familiarity, load

    def _compute_features(
        self, evidence: Array, sample_count: Array, probe: Array, load: Array, trace_count: Array
    ) -> dict[str, Array]:
        """Return features of the mean samples. They are zero until the accumulated evidence reaches a falling bound."""
        mean_evidence = evidence / jnp.maximum(sample_count, 1)
        recalled_colour, familiarity = jnp.split(mean_evidence, [COLOUR_SIZE], 1)
        certainty = jnp.linalg.norm(recalled_colour, axis=-1, keepdims=True)

        # `certainty` is 0 without a cue, and the decision then depends on the familiarity.
        contrast = _compute_familiarity_contrast(familiarity[:, :1], load[:, :1], trace_count)
        accumulated_evidence = sample_count * jnp.where(certainty > 0, certainty, jnp.abs(contrast))
        bound = self.settings.bound * (1 - sample_count / self.settings.patience)
        is_ready = (sample_count > 0) & (accumulated_evidence >= bound)

        direction = recalled_colour / (certainty + 1e-6)
        probe_dot_product = (recalled_colour * probe).sum(-1, keepdims=True)
        probe_cosine = (direction * probe).sum(-1, keepdims=True)
        features = {
            "retrieved": direction,
            "match": jnp.concatenate([probe_dot_product, probe_cosine, certainty], -1),
            "familiarity": familiarity,
            "load": load,
        }
        gated_features = {name: READ_GAIN * is_ready * feature for name, feature in features.items()}
        return gated_features | {"ready": 1.0 * is_ready}


def _to_unit_vectors(angles: Array) -> Array:
    return add_barrier(jnp.stack([jnp.cos(angles), jnp.sin(angles)], -1))


def _compute_colour_similarity(colours: Array, reference: Array) -> Array:
    """Return the similarity `[..., n]`, from 0 to 1, of unit vectors `[..., n, 2]` to `reference` `[..., 2]`."""
    cosines = colours[..., 0] * reference[..., :1] + colours[..., 1] * reference[..., 1:]
    return add_barrier(jnp.exp(COLOUR_CONCENTRATION * (cosines - 1)))


def _compute_familiarity_contrast(familiarity: Array, load: Array, trace_count: Array) -> Array:
    """Return the scaled distance of `familiarity / load` from the midpoint between a stored colour and a new one."""
    midpoint = CHANCE_SIMILARITY + (1 - CHANCE_SIMILARITY) / 2 / jnp.maximum(trace_count, 1)
    return (familiarity - midpoint * load) / (load + 1e-6) * 2 / (1 - CHANCE_SIMILARITY)
