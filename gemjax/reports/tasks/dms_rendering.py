"""Rendering of the match-to-sample screen."""

from collections.abc import Callable, Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from numpy.typing import ArrayLike

from gemjax.runtime.colours import ORANGE
from gemjax.tasks.dms import DMS

ITEM_HALF_WIDTH = 0.34  # in gaze positions

type StepLabels = Mapping[str, ArrayLike] | xr.Dataset
"""The task's labels on one step, by name."""


def draw_dms_screen(axes: Axes, env: DMS) -> Callable[[StepLabels], None]:
    """Create the artists for the items, the lamps and the gaze.

    Args:
        axes: The panel.
        env: The environment, which gives the layout and renders the items.

    Returns:
        A function that shows one step, given its labels `stimuli`, `shown`, `gaze` and optionally `lamps`.
    """
    fixed_item_count = len(env.item_positions)
    item_count = fixed_item_count + env.settings.distractors * env.settings.parts
    images = [axes.imshow(np.zeros((1, 1, 3)), interpolation="nearest") for _ in range(item_count)]
    lamp_rows, lamp_columns = env.item_positions[~env.is_sample][:: env.settings.parts].T
    lamps = axes.scatter(lamp_columns, lamp_rows, marker="s", s=60, edgecolors="black", visible=False)
    gaze_ring = Circle((0, 0), 0.5, fill=False, color=ORANGE, linewidth=2)
    axes.add_patch(gaze_ring)
    limit = env.max_gaze_offset + 0.6
    axes.set(xlim=(-limit, limit), ylim=(limit, -limit), autoscale_on=False)

    def update_screen(labels: StepLabels) -> None:
        stimuli = np.asarray(labels["stimuli"])
        is_shown = np.asarray(labels["shown"])
        gaze = np.asarray(labels["gaze"])
        gaze_ring.set_center((gaze[1], gaze[0]))
        for index, image in enumerate(images):
            # The items after the fixed ones are distractors, which appear at the gaze.
            row, column = env.item_positions[index] if index < fixed_item_count else gaze
            extent = (column - ITEM_HALF_WIDTH, column + ITEM_HALF_WIDTH, row + ITEM_HALF_WIDTH, row - ITEM_HALF_WIDTH)
            image.set(visible=is_shown[index], extent=extent)
            if is_shown[index]:
                image.set_data(env.display.render_image(stimuli[index]))
        if "lamps" in labels:
            lamp_colours = np.asarray(labels["lamps"])
            lamps.set(facecolor=lamp_colours, visible=lamp_colours.any())

    return update_screen
