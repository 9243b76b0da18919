"""The appearance of match-to-sample stimuli: as feature vectors, or as images of coloured shapes.

In both displays a stimulus is one vector of `stimulus_size` elements. It concatenates the attributes `colour`, `shape`
and, under the rules `bar` and `hidden`, `bar`. The pixel display appends a one-hot pose.
"""

import colorsys
import math
from dataclasses import dataclass
from typing import override

import jax.numpy as jnp
import numpy as np
from jax import Array

from gemjax.settings.tasks import DMSSettings

POSES = ((1.0, 0.0), (0.7, 0.0), (1.0, np.pi / 4), (0.7, np.pi / 4))
"""The scale and the rotation in radians of each pose of a figure. Without `task.transform`, only the first is used."""

# Distances from the centre of the image, where its edge is at 1.
FIGURE_RADIUS = 0.72
BAR_OFFSET = 0.84

MIN_RASTER_RESOLUTION = 48
"""Shapes are rasterised at this resolution or higher and then averaged down, which anti-aliases their edges."""


@dataclass(frozen=True)
class StimulusAttribute:
    """One attribute of a stimulus, such as its colour.

    Attributes:
        feature_count: The number of elements that the attribute occupies in a stimulus.
        values: `[value_count, feature_count]`. The fixed set of values, or None if every trial samples new ones.
    """

    feature_count: int
    values: np.ndarray | None

    @property
    def value_count(self) -> int:
        """The size of the fixed set of values, or 0 if there is none."""
        return 0 if self.values is None else len(self.values)


class FeatureDisplay:
    """A display whose fovea shows the stimulus vector itself, and whose periphery shows only where stimuli are.

    Attributes:
        attributes: The attributes by name, in their order in a stimulus.
        attribute_slices: The slice of a stimulus that each attribute occupies.
        pose_count: The number of poses, which is 0 in this display.
        stimulus_size: The length of a stimulus vector.
    """

    pose_count = 0

    def __init__(self, settings: DMSSettings) -> None:
        """Create the attributes and lay them out in a vector.

        Args:
            settings: The task's settings.
        """
        self.attributes = self._create_attributes(settings)
        if settings.rule in ("bar", "hidden"):
            bar_sides = np.eye(settings.BAR_SIDE_COUNT, dtype=np.float32)
            self.attributes["bar"] = StimulusAttribute(settings.BAR_SIDE_COUNT, bar_sides)
        self.attribute_slices: dict[str, slice] = {}
        offset = 0
        for name, attribute in self.attributes.items():
            self.attribute_slices[name] = slice(offset, offset + attribute.feature_count)
            offset += attribute.feature_count
        self.stimulus_size = offset + self.pose_count

    def blend_foil(self, foil: Array, sample: Array, similarity: Array) -> Array:
        """Make one attribute of a foil more similar to the sample's.

        Args:
            foil: `[..., feature_count]`. The foil's features.
            sample: The sample's features, broadcastable to the shape of `foil`.
            similarity: From 0, which leaves `foil` unchanged, to 1, which gives `sample`.

        Returns:
            The blended features. In the feature display, their correlation with `sample` is `similarity`. In the pixel
            display, they are a linear interpolation.
        """
        return similarity * sample + jnp.sqrt(1 - similarity**2) * foil

    def render_fovea(self, stimulus: Array) -> Array:
        """Render a stimulus as the sense `fovea`. A stimulus of zeros gives zeros.

        Args:
            stimulus: `[stimulus_size]`.

        Returns:
            The stimulus itself in the feature display, or an RGB image `[resolution, resolution, 3]`.
        """
        return stimulus

    def render_periphery(self, stimulus: Array) -> Array:
        """Render a stimulus as the patch of the sense `periphery` that covers one gaze position.

        Args:
            stimulus: `[stimulus_size]`.

        Returns:
            Ones `[1, 1]` in the feature display, or a grey image `[periphery_resolution, periphery_resolution]`.
        """
        return jnp.ones((1, 1))

    def decode_fovea(self, fovea: Array) -> Array:
        """Recover a stimulus from the sense `fovea`, for the scripted player.

        Args:
            fovea: An output of `render_fovea`.

        Returns:
            The stimulus `[stimulus_size]`. The elements of the pose, if there are any, are zeros.
        """
        return fovea

    def render_image(self, stimulus: np.ndarray) -> np.ndarray:
        """Render a stimulus for a figure in a report.

        Args:
            stimulus: `[stimulus_size]`.

        Returns:
            An RGB image `[rows, columns, 3]` with values from 0 to 1. The feature display draws one pixel for each
            feature: blue if it is positive, and red if it is negative.
        """
        side_length = int(np.ceil(np.sqrt(len(stimulus))))
        padded = np.pad(stimulus / 2, (0, side_length**2 - len(stimulus)))
        intensity = padded.reshape(side_length, side_length, 1)
        blue_tint = np.maximum(intensity, 0) * [0.9, 0.6, 0.3]
        red_tint = np.minimum(intensity, 0) * [0.3, 0.9, 0.8]
        return np.clip(1 - blue_tint + red_tint, 0, 1)

    def _create_attributes(self, settings: DMSSettings) -> dict[str, StimulusAttribute]:
        """Return the attributes `colour` and `shape`."""
        return {
            "colour": _create_gaussian_attribute(settings.colour_features, settings.colours, seed=0),
            "shape": _create_gaussian_attribute(
                settings.shape_features, settings.shapes, seed=1, first_index=settings.first_shape
            ),
        }


class PixelDisplay(FeatureDisplay):
    """A display of coloured shapes. The periphery shows a low-resolution image of each shape, without colour.

    The attribute `colour` is an RGB value. `shape`, `bar` and the pose are weights on precomputed coverage masks, which
    give the fraction of each pixel that is covered.

    Attributes:
        figure_masks: `[shapes, poses, resolution, resolution]`. The coverage of each figure in the fovea.
        bar_masks: `[sides, resolution, resolution]`. The coverage of a bar on each side of the fovea.
        periphery_masks: `[shapes, poses, periphery_resolution, periphery_resolution]`. The intensity of each figure in
            the periphery.
    """

    @override
    def __init__(self, settings: DMSSettings) -> None:
        self.pose_count = len(POSES) if settings.transform else 1
        super().__init__(settings)
        self.figure_masks, self.bar_masks = _create_coverage_masks(settings.resolution, self.pose_count)
        periphery_coverage, _ = _create_coverage_masks(settings.periphery_resolution, self.pose_count)
        # A figure covers at most half of the image, so the factor 2 makes use of the range from 0 to 1.
        self.periphery_masks = 2 * periphery_coverage

    @override
    def blend_foil(self, foil: Array, sample: Array, similarity: Array) -> Array:
        return similarity * sample + (1 - similarity) * foil

    @override
    def render_fovea(self, stimulus: Array) -> Array:
        coverage = self._compute_coverage(stimulus, self.figure_masks)
        image = coverage[..., None] * stimulus[self.attribute_slices["colour"]]
        if "bar" in self.attribute_slices:
            image += jnp.tensordot(stimulus[self.attribute_slices["bar"]], self.bar_masks, 1)[..., None]
        return image

    @override
    def render_periphery(self, stimulus: Array) -> Array:
        return jnp.minimum(self._compute_coverage(stimulus, self.periphery_masks), 1)

    @override
    def decode_fovea(self, fovea: Array) -> Array:
        # The bar is white, and every hue has one RGB channel at 0, so the minimum over channels isolates the bar.
        bar_image = fovea.min(-1)
        figure_image = fovea - bar_image[..., None]

        channel_sums = figure_image.sum((0, 1))
        colour = channel_sums / (channel_sums.max() + 1e-9)
        template_errors = ((figure_image.max(-1) - self.figure_masks) ** 2).sum((-1, -2))  # [shapes, poses]
        shape_errors = template_errors.min(1)
        attributes = [colour, jnp.float32(shape_errors == shape_errors.min())]
        if "bar" in self.attribute_slices:
            bar_overlaps = (bar_image * self.bar_masks).sum((1, 2))
            attributes.append(jnp.float32(bar_overlaps > 0.5 * (self.bar_masks**2).sum((1, 2))))
        return jnp.concatenate([*attributes, jnp.zeros(self.pose_count)])

    @override
    def render_image(self, stimulus: np.ndarray) -> np.ndarray:
        return np.clip(self.render_fovea(jnp.asarray(stimulus)), 0, 1)

    @override
    def _create_attributes(self, settings: DMSSettings) -> dict[str, StimulusAttribute]:
        hues = np.linspace(0, 1, settings.colours or 0, endpoint=False)
        colours = np.array([colorsys.hsv_to_rgb(hue, 1, 1) for hue in hues], np.float32)
        shapes = np.eye(settings.MAX_PIXEL_SHAPES, dtype=np.float32)[settings.first_shape :][: settings.shapes]
        return {"colour": StimulusAttribute(3, colours), "shape": StimulusAttribute(settings.MAX_PIXEL_SHAPES, shapes)}

    def _compute_coverage(self, stimulus: Array, masks: np.ndarray) -> Array:
        """Return the sum `[R, R]` of `masks` `[shapes, poses, R, R]`, weighted by the stimulus's shape and pose."""
        weights = jnp.outer(stimulus[self.attribute_slices["shape"]], stimulus[-self.pose_count :])
        return jnp.tensordot(weights, masks, 2)


def _create_gaussian_attribute(
    feature_count: int, value_count: int | None, seed: int, first_index: int = 0
) -> StimulusAttribute:
    """Return an attribute with `value_count` standard normal values, starting at `first_index` of a seeded sequence."""
    if not value_count:
        return StimulusAttribute(feature_count, values=None)
    # NumPy never changes the stream of `RandomState`, so a stored run sees the same stimuli in every version.
    values = np.random.RandomState(seed).normal(size=(first_index + value_count, feature_count))
    return StimulusAttribute(feature_count, values[first_index:].astype(np.float32))


def _rasterise_shapes(x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Return a mask of the points (`x`, `y`) inside each shape. `y` points down, and shapes fit in the unit circle."""
    radius = np.hypot(x, y)
    angle = np.arctan2(x, -y)
    max_coordinate = np.maximum(abs(x), abs(y))
    square_mask = max_coordinate < 0.7
    shape_masks = {
        "disc": radius < 0.95,
        "square": square_mask,
        "triangle": (y < 0.5) & (abs(x) * np.sqrt(3) < y + 1),
        "cross": (np.minimum(abs(x), abs(y)) < 0.28) & (max_coordinate < 0.95),
        "ring": (radius > 0.55) & (radius < 1),
        "star": radius < 0.66 + 0.34 * np.cos(5 * angle),
        "dome": (radius < 1) & (y < 0.1),
        "letter L": square_mask & ((x < -0.15) | (y > 0.15)),
        "letter T": square_mask & ((y < -0.2) | (abs(x) < 0.25)),
        "hourglass": square_mask & (abs(x) < abs(y) + 0.1),
        "crescent": (radius < 1) & (np.hypot(x - 0.55, y) > 0.75),
        "stripes": square_mask & (abs(x) > 0.22),
    }
    return list(shape_masks.values())


def _create_coverage_masks(resolution: int, pose_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the coverage of the figures `[shapes, poses, R, R]` and bars `[sides, R, R]`, for R = `resolution`."""
    oversampling = math.ceil(MIN_RASTER_RESOLUTION / resolution)
    raster_size = resolution * oversampling
    y, x = (np.indices((raster_size, raster_size)) + 0.5) * 2 / raster_size - 1

    figures_by_pose = []
    for scale, rotation in POSES[:pose_count]:
        points = (x + 1j * y) * np.exp(1j * rotation) / (FIGURE_RADIUS * scale)
        figures_by_pose.append(_rasterise_shapes(points.real, points.imag))

    # The coordinates towards and along the top, right, bottom and left sides.
    side_coordinates = ((-y, x), (x, y), (y, x), (-x, y))
    bars = [(outward > BAR_OFFSET) & (abs(lateral) < FIGURE_RADIUS) for outward, lateral in side_coordinates]

    def downsample_masks(masks: np.ndarray) -> np.ndarray:
        blocks = masks.reshape(*masks.shape[:-2], resolution, oversampling, resolution, oversampling)
        return blocks.mean((-1, -3), np.float32)

    return downsample_masks(np.stack(figures_by_pose, 1)), downsample_masks(np.stack(bars))
