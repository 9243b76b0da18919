"""Building an arena from a floor plan: its walls, doorways and landmarks, and the positions where food can be."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import shapely

from gemjax.runtime.errors import InputError
from gemjax.settings.tasks import BUILT_IN_ARENAS, ForagingSettings
from gemjax.tasks.foraging.geojson import FloorPlan, read_floor_plan

DEFAULT_SETTINGS = ForagingSettings(id="")
MAX_WALLS = 4000
MAX_LANDMARKS = 64
LANDMARK_SPACING = 0.5
"""The approximate distance in metres between the landmarks that are generated for a plan without any."""
SPOT_LATTICE_SIZE = 128
"""The number of lattice points for `Arena.spots` along the arena's longer side."""
RELATIVE_TOLERANCE = 0.1
"""Gaps, overlaps and bends smaller than this fraction of the agent's radius are treated as rounding errors."""


@dataclass(frozen=True, eq=False)
class Arena:
    """The walls, places and landmarks of a foraging task. Lengths are in metres.

    Attributes:
        places: The shapely outline of each place, by label.
        doorways: The topological map. For each pair of adjoining places, a point `[2]` where the agent can pass.
        walls: `[walls, 2, 2]`. The two ends of each straight wall.
        landmarks: `[landmarks, 2]`. The position of each landmark.
        floor: The shapely region that the agent's centre can reach.
        spots: `[spots, 2]`. The possible positions of a start or a food site. They are the points of a fine lattice
            that are at least a site's radius from every wall.
    """

    places: dict[str, shapely.Geometry]
    doorways: dict[tuple[str, str], np.ndarray]
    walls: np.ndarray
    landmarks: np.ndarray
    floor: shapely.Polygon
    spots: np.ndarray

    @classmethod
    def load(
        cls,
        source: str,
        size: float = DEFAULT_SETTINGS.size,
        body: float = DEFAULT_SETTINGS.body,
        clearance: float = DEFAULT_SETTINGS.site_radius,
        coordinates: str = DEFAULT_SETTINGS.coordinates,
    ) -> Self:
        """Load a built-in arena or a GeoJSON floor plan. The defaults are those of the foraging task.

        Args:
            source: `box`, `rooms`, or the path of a GeoJSON file.
            size: The length to which the plan's longer side is scaled.
            body: The agent's radius.
            clearance: The minimum distance from a spot to a wall. The task uses `task.site_radius`.
            coordinates: `planar`, `degrees` for longitude and latitude, or `auto` to infer which from the file.

        Returns:
            The arena.

        Raises:
            InputError: If the file is not a valid floor plan, or `from_floor_plan` rejects the plan.
        """
        path = Path(__file__).with_name(f"{source}.geojson") if source in BUILT_IN_ARENAS else Path(source)
        plan = read_floor_plan(path, size, coordinates)
        try:
            return cls.from_floor_plan(plan, body, clearance)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def from_floor_plan(cls, plan: FloorPlan, body_radius: float, clearance: float) -> Self:
        """Build an arena whose walls are the plan's lines and the boundary of the union of its places.

        Args:
            plan: The floor plan, in metres.
            body_radius: The agent's radius.
            clearance: The minimum distance from a spot to a wall.

        Returns:
            The arena.

        Raises:
            InputError: If places overlap or are unreachable, no food site fits, a landmark is outside every place, or
                there are too many walls or landmarks.
        """
        tolerance = RELATIVE_TOLERANCE * body_radius
        # Expanding the places and then shrinking their union closes the gaps that rounding leaves between them.
        expanded_outlines = shapely.buffer(np.array(list(plan.places.values())), tolerance, join_style="mitre")
        footprint = shapely.union_all(expanded_outlines).buffer(-tolerance, join_style="mitre").simplify(tolerance)

        wall_lines = shapely.get_parts([footprint.boundary, *shapely.simplify(plan.walls, tolerance)])
        walls = extract_segments(wall_lines)
        if len(walls) > MAX_WALLS:
            raise InputError(f"{len(walls):,} wall segments, and the limit is {MAX_WALLS:,}. Simplify the shapes.")
        wall_geometry = shapely.multilinestrings(wall_lines)
        free_regions = shapely.get_parts(footprint - wall_geometry.buffer(body_radius))
        floor = max(free_regions, key=shapely.area, default=shapely.Polygon())

        # The factor 1.001 keeps every spot strictly further from the walls than the minimum.
        spot_region = floor - wall_geometry.buffer(max(clearance, body_radius) * 1.001)
        lattice = create_lattice(footprint, SPOT_LATTICE_SIZE)
        spots = lattice[shapely.contains_xy(spot_region, *lattice.T)]
        if not len(spots):
            raise InputError("no place has room for a food site. Raise task.size, or lower task.site_radius.")

        doorways = _find_doorways(plan, expanded_outlines, floor, tolerance)
        _check_places_reachable(plan, floor)
        landmarks = _select_landmarks(plan, footprint, spots, tolerance)
        return cls(places=plan.places, doorways=doorways, walls=walls, landmarks=landmarks, floor=floor, spots=spots)


def extract_segments(lines: np.ndarray) -> np.ndarray:
    """Split lines into straight segments.

    Args:
        lines: An array of shapely line strings or rings.

    Returns:
        The two ends of each segment, `[segments, 2, 2]`. Segments of length 0 are omitted.
    """
    points, line_indices = shapely.get_coordinates(lines, return_index=True)
    segments = np.stack([points[:-1], points[1:]], 1)
    same_line_mask = line_indices[:-1] == line_indices[1:]
    nonzero_length_mask = (points[:-1] != points[1:]).any(-1)
    return segments[same_line_mask & nonzero_length_mask]


def create_lattice(region: shapely.Geometry, longer_side_count: int) -> np.ndarray:
    """Cover the bounding box of a region with a grid of nearly square cells.

    Args:
        region: The region. The result includes points of the bounding box that are outside it.
        longer_side_count: The number of cells along the box's longer side.

    Returns:
        The centres of the cells, `[cells, 2]`.
    """
    lower_bounds, upper_bounds = np.reshape(region.bounds, (2, 2))
    side_lengths = upper_bounds - lower_bounds
    cell_counts = np.maximum(np.round(longer_side_count * side_lengths / side_lengths.max()), 1).astype(int)
    cell_indices = np.indices(tuple(cell_counts)).reshape(2, -1).T
    return lower_bounds + (cell_indices + 0.5) * side_lengths / cell_counts


def _find_doorways(
    plan: FloorPlan, expanded_outlines: np.ndarray, floor: shapely.Polygon, tolerance: float
) -> dict[tuple[str, str], np.ndarray]:
    """Return a point on `floor` between each pair of adjoining places. Raise `InputError` if two places overlap."""
    labels = list(plan.places)
    outlines = list(plan.places.values())
    intersecting_pairs = shapely.STRtree(expanded_outlines).query(expanded_outlines, "intersects").T.tolist()
    doorways = {}
    for first, second in sorted(intersecting_pairs):
        if first >= second:
            continue
        overlap = (outlines[first] & outlines[second]).buffer(-tolerance)
        if not overlap.is_empty:
            raise InputError(f"the places {labels[first]!r} and {labels[second]!r} overlap.")
        opening = outlines[first] & floor & expanded_outlines[second].buffer(tolerance)
        # Places that touch only at a corner give an area below this threshold.
        if opening.area > 5 * tolerance**2:
            doorways[labels[first], labels[second]] = np.array(opening.representative_point().coords[0])
    return doorways


def _check_places_reachable(plan: FloorPlan, floor: shapely.Polygon) -> None:
    """Raise `InputError` unless every part of every place intersects `floor`."""
    largest_place = max(plan.places, key=lambda label: (plan.places[label] & floor).area)
    for label, outline in plan.places.items():
        reachable_mask = shapely.intersects(shapely.get_parts(outline), floor)
        if reachable_mask.all():
            continue
        subject = f"a part of the place {label!r}" if reachable_mask.any() else f"the place {label!r}"
        raise InputError(
            f"{subject} cannot be reached from {largest_place!r}. Places must share an edge, and any wall on that edge "
            "needs a gap that is wider than the agent. If a door is too narrow, raise task.size."
        )


def _select_landmarks(plan: FloorPlan, footprint: shapely.Geometry, spots: np.ndarray, tolerance: float) -> np.ndarray:
    """Return the plan's landmarks `[landmarks, 2]`, or if it has none, the spots nearest to a regular lattice."""
    if len(plan.landmarks) > MAX_LANDMARKS:
        raise InputError(f"{len(plan.landmarks)} landmarks, and the limit is {MAX_LANDMARKS}.")
    for label, point in plan.landmarks:
        if footprint.distance(point) > tolerance:
            raise InputError(f"the landmark {label!r} is outside every place, so it could never be seen.")
    if plan.landmarks:
        return shapely.get_coordinates([point for _, point in plan.landmarks])

    longer_side_count = np.clip(round(max(footprint.bounds) / LANDMARK_SPACING), 2, round(MAX_LANDMARKS**0.5))
    lattice = create_lattice(footprint, longer_side_count)
    # Rounding makes equidistant spots tie exactly, so that `argmin` always selects the first of them.
    distances = np.linalg.norm(spots - lattice[:, None], axis=-1).round(6)
    return spots[np.unique(distances.argmin(1))]
