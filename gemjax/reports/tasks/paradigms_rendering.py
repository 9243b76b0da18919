"""Rendering of a paradigm's screen."""

from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb

from gemjax.settings.paradigms import RING_POSITION_COUNT

ITEM_SATURATION = 0.8
ITEM_BRIGHTNESS = 0.95
BLACK_RGBA = (0.0, 0.0, 0.0, 1.0)


def draw_paradigm_screen(axes: Axes, item_area: float = 400) -> Callable[[Mapping[str, np.ndarray]], None]:
    """Create the artists for a ring of items with one more at the centre, their cues, and the central symbol.

    Args:
        axes: The panel.
        item_area: The area of an item, in points squared.

    Returns:
        A function that shows one observation, given its entries `fovea`, `cue`, `fixation` and `prompt`.
    """
    angles = np.linspace(0, 2 * np.pi, RING_POSITION_COUNT, endpoint=False)
    ring_x = np.cos(angles)
    ring_y = np.sin(angles)
    axes.scatter(ring_x, ring_y, s=item_area / 40, c="lightgrey")
    items = axes.scatter(np.append(ring_x, 0), np.append(ring_y, 0), s=item_area, linewidths=0)
    cues = axes.scatter(ring_x, ring_y, s=1.8 * item_area, marker="s", facecolors="none")
    symbol = axes.text(0, 0, "", ha="center", va="center_baseline", fontsize=item_area**0.5 * 0.8)
    axes.set(xlim=(-1.4, 1.4), ylim=(-1.4, 1.4), xticks=[], yticks=[], aspect="equal")

    def update_screen(observation: Mapping[str, np.ndarray]) -> None:
        # Each item is the cosine and sine of its hue angle. An absent item is (0, 0), and is drawn transparent.
        cosines, sines = np.reshape(observation["fovea"], (-1, 2)).T
        hues = np.arctan2(sines, cosines) / (2 * np.pi) % 1
        colours = hsv_to_rgb(np.stack(np.broadcast_arrays(hues, ITEM_SATURATION, ITEM_BRIGHTNESS), axis=-1))
        is_present = np.hypot(cosines, sines) > 0
        items.set(facecolor=np.column_stack([colours, is_present]))
        cues.set(edgecolor=np.outer(np.asarray(observation["cue"]) > 0, BLACK_RGBA))
        if observation["fixation"][0]:
            symbol.set_text("+")
        elif observation["prompt"][0]:
            symbol.set_text("?")
        else:
            symbol.set_text("")

    return update_screen
