"""Sampling of one match-to-sample trial: its stimuli, its correct answer and its timing.

An item is a sample, a target or a distractor, and arrays list the items in that order. Each item has `task.parts`
parts, and each part is one stimulus vector.
"""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gemjax.runtime.types import PRNGKey
from gemjax.runtime.xla_hints import add_barrier, concatenate_arrays
from gemjax.settings.tasks import DMSSettings
from gemjax.tasks.base import MIN_UNIFORM_NOISE, Params
from gemjax.tasks.dms.displays import FeatureDisplay, StimulusAttribute


@dataclass(frozen=True)
class DMSTrial:
    """The random variables of one trial.

    Attributes:
        stimuli: `[items, parts, stimulus_size]`. The samples, then the targets, then the distractors.
        side: The index of the correct target.
        delay: The number of steps in the delay.
        cued_sample_index: The sample that the targets are compared with, or None if there is only one sample.
        distractor_onsets: `[distractors]`. The step of the delay on which each is shown, or None if there are none.
        is_conflict: Whether the rule is colour or shape, and the other of the two selects a different answer.
        is_familiar: Whether a foil matches the previous trial's sample in the rule's attribute.
    """

    stimuli: Array
    side: Array
    delay: Array
    cued_sample_index: Array | None
    distractor_onsets: Array | None
    is_conflict: Array
    is_familiar: Array


def sample_index(noise: Array, count: int | Array) -> Array:
    """Convert uniform noise to uniformly distributed indices.

    Args:
        noise: Samples from the uniform distribution on [0, 1).
        count: The number of possible indices.

    Returns:
        Integers from 0 to `count - 1`, with the shape of `noise`.
    """
    return jnp.minimum(jnp.int32(noise * count), count - 1)


def sample_trial(
    key: PRNGKey,
    settings: DMSSettings,
    display: FeatureDisplay,
    params: Params,
    rule_index: int | Array,
    previous_sample: Array | None,
) -> DMSTrial:
    """Sample one trial.

    Args:
        key: The random key.
        settings: The task's settings.
        display: The display, which defines the attributes of a stimulus.
        params: The task's traced settings.
        rule_index: The index in `display.attributes` of the attribute that determines the correct answer.
        previous_sample: `[parts, stimulus_size]`. The previous trial's cued sample, or None on the first trial.

    Returns:
        The trial.
    """
    noise = _sample_uniform_arrays(key, _get_noise_shapes(settings, display))
    side = sample_index(noise["side"], settings.targets)
    delay = sample_index(noise["delay"], params.delay_max - params.delay_min + 1) + params.delay_min
    cued_sample_index = sample_index(noise["cued_sample"][0], settings.samples) if settings.samples > 1 else None
    match_mask = _compute_match_mask(settings, side, noise["differing_part"])
    is_target = np.arange(settings.targets + settings.distractors) < settings.targets
    target_slice = slice(settings.samples, settings.samples + settings.targets)

    feature_blocks = []
    is_conflict = jnp.bool(False)
    is_familiar = jnp.bool(False)
    for attribute_index, (name, attribute) in enumerate(display.attributes.items()):
        is_rule = jnp.bool(rule_index == attribute_index)
        # With `task.conflict`, the attribute that is not the rule matches exactly where the rule's attribute does not.
        is_opposed = ~is_rule & (settings.conflict and name != "bar")
        distinct_mask = is_target & (is_rule | is_opposed)
        values = _sample_attribute_values(attribute, noise[name], settings.samples, distinct_mask)
        sample = values[0 if cued_sample_index is None else cued_sample_index]
        copy_mask = ((is_rule & match_mask) | (is_opposed & ~match_mask))[..., None]
        targets = jnp.where(copy_mask, sample, values[target_slice])

        if name != "bar":
            # Colour and shape have the indices 0 and 1, so `1 - attribute_index` is the other of the two.
            is_other_rule = rule_index == 1 - attribute_index
            is_conflict |= is_other_rule & ((targets == sample).all(-1) != match_mask).all()
        if previous_sample is not None:
            repeat_mask = (targets == previous_sample[:, display.attribute_slices[name]]).all((1, 2))
            is_familiar |= is_rule & (repeat_mask & (np.arange(settings.targets) != side)).any()

        blended_targets = display.blend_foil(targets, sample, params.foil_similarity)
        targets = jnp.where(is_rule & ~copy_mask, blended_targets, targets)
        values = jnp.concatenate([values[: target_slice.start], targets, values[target_slice.stop :]])
        if name == "bar":
            values = values * is_rule  # The bar is visible only when it is the rule.
        feature_blocks.append(values)

    if display.pose_count:
        feature_blocks.append(_sample_poses(settings, display.pose_count, noise["pose"]))
    return DMSTrial(
        stimuli=concatenate_arrays(feature_blocks),
        side=side,
        delay=delay,
        cued_sample_index=cued_sample_index,
        distractor_onsets=_sample_distractor_onsets(noise["distractor_onsets"], delay),
        is_conflict=is_conflict,
        is_familiar=is_familiar,
    )


def _get_noise_shapes(settings: DMSSettings, display: FeatureDisplay) -> dict[str, tuple[int, ...]]:
    """Return the shape of the noise for each random variable. It has size 0 if the settings leave the variable out."""
    # The order determines which random numbers each variable receives, so changing it changes every seed's trials.
    shapes: dict[str, tuple[int, ...]] = {
        "side": (),
        "delay": (),
        "cued_sample": (1 if settings.samples > 1 else 0,),
        "distractor_onsets": (settings.distractors,),
        "differing_part": (settings.targets if settings.parts > 1 else 0, 1),
        "pose": (settings.targets if display.pose_count > 1 else 0, settings.parts),
    }
    non_sample_count = settings.targets + settings.distractors
    for name, attribute in display.attributes.items():
        if attribute.value_count:
            shapes[name] = (attribute.value_count + non_sample_count, settings.parts)
        else:
            shapes[name] = (settings.samples + non_sample_count, settings.parts, attribute.feature_count)
    return shapes


def _sample_uniform_arrays(key: PRNGKey, shapes: dict[str, tuple[int, ...]]) -> dict[str, Array]:
    """Return uniform noise of each of the `shapes`, by name."""
    # gymnax computes a reset on every step, so a trial makes only one call to the random generator.
    end_offsets = np.cumsum([math.prod(shape) for shape in shapes.values()])
    noise = jax.random.uniform(key, (end_offsets[-1],), minval=MIN_UNIFORM_NOISE)
    chunks = jnp.split(noise, end_offsets[:-1])
    return {name: chunk.reshape(shape) for (name, shape), chunk in zip(shapes.items(), chunks, strict=True)}


def _compute_match_mask(settings: DMSSettings, side: Array, differing_part_noise: Array) -> Array:
    """Return which parts of the targets must match the sample in the rule's attribute, `[targets, parts]`."""
    match_mask = ((np.arange(settings.targets) == side) != settings.non_match)[:, None]
    if settings.parts > 1:
        # A target that does not match differs in only one part, so one look at it may not be enough.
        match_mask |= np.arange(settings.parts) != sample_index(differing_part_noise, settings.parts)
    return match_mask


def _sample_attribute_values(
    attribute: StimulusAttribute, noise: Array, sample_count: int, distinct_mask: Array
) -> Array:
    """Sample one attribute of every item.

    Args:
        attribute: The attribute. If it has a fixed set of values, the samples all get different ones. Otherwise every
            feature is an independent standard normal variable.
        noise: Uniform noise, with the shape that `_get_noise_shapes` gives for the attribute.
        sample_count: The number of samples.
        distinct_mask: `[targets + distractors]`. With a fixed set, the items that must differ from every sample.

    Returns:
        The features `[items, parts, feature_count]`.
    """
    if attribute.values is None:
        gaussian_noise = np.sqrt(2) * jax.lax.erf_inv(2 * add_barrier(noise.ravel()) - 1)
        return add_barrier(gaussian_noise).reshape(noise.shape)

    # The samples take the first `sample_count` values of a random permutation, and the other items index into it.
    value_count = attribute.value_count
    permutation = jnp.argsort(noise[:value_count], 0)
    item_noise = noise[value_count:]
    distinct_ranks = sample_count + sample_index(item_noise, value_count - sample_count)
    ranks = jnp.where(distinct_mask[:, None], distinct_ranks, sample_index(item_noise, value_count))
    value_indices = jnp.concatenate([permutation[:sample_count], jnp.take_along_axis(permutation, ranks, 0)])
    return jnp.asarray(attribute.values)[value_indices]


def _sample_poses(settings: DMSSettings, pose_count: int, noise: Array) -> Array:
    """Return one-hot poses `[items, parts, pose_count]`. Targets have random poses, and other items have pose 0."""
    item_count = settings.samples + settings.targets + settings.distractors
    pose_indices = jnp.zeros((item_count, settings.parts), int)
    if pose_count > 1:
        target_slice = slice(settings.samples, settings.samples + settings.targets)
        pose_indices = pose_indices.at[target_slice].set(sample_index(noise, pose_count))
    return jax.nn.one_hot(pose_indices, pose_count)


def _sample_distractor_onsets(noise: Array, delay: Array) -> Array | None:
    """Return one step from each of `len(noise)` equal segments of the delay, or None if `noise` is empty."""
    distractor_count = len(noise)
    if not distractor_count:
        return None
    return sample_index((noise + np.arange(distractor_count)) / distractor_count, delay)
