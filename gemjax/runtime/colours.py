"""Colours for figures, from Okabe and Ito's palette, which colour-blind readers can distinguish."""

BLUE = "#0072B2"
GREEN = "#009E73"
ORANGE = "#D55E00"
GREY = "#777777"

SERIES_COLOURS = (BLUE, ORANGE, GREEN, "#CC79A7", "#E69F00", "#56B4E9", "#000000")
"""The colours of a figure's series, in order."""
