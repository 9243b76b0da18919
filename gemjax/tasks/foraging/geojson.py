"""Reading a floor plan from a GeoJSON file. Polygons are places, lines are walls, and points are landmarks."""

import json
import math
import unicodedata
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

from gemjax.runtime.errors import InputError
from gemjax.runtime.types import JSONObject, JSONValue
from gemjax.storage.tables.files import read_bytes

MAX_FEATURES = 2000
MAX_VERTICES = 200_000
MAX_COORDINATE = 1e15
MAX_EXTENT_DEGREES = 0.1
"""About 10 km. A larger plan is read as degrees only with `task.coordinates=degrees`."""
MAX_LONGITUDE_AND_LATITUDE = (180, 90)
GEOGRAPHIC_CRS_CODES = ("CRS84", "4326", "4269", "4258")
"""Parts of the names of coordinate reference systems that are in degrees."""
LABEL_PROPERTIES = ("place", "label", "name")
"""A feature's label is the first of these properties that is not empty, or else its id."""

type LabelledGeometry = tuple[str, shapely.Geometry]
"""A label, and a single polygon, line or point."""


@dataclass(frozen=True)
class FloorPlan:
    """A plan in metres, with the origin at the lower left corner of the places' bounding box.

    Attributes:
        places: The polygon or multipolygon of each place, by label.
        walls: The lines that the plan draws as walls.
        landmarks: The label and the point of each landmark.
    """

    places: dict[str, shapely.Geometry]
    walls: list[shapely.Geometry]
    landmarks: list[LabelledGeometry]


@dataclass(frozen=True)
class GeoJSONShapes:
    """The geometries of a GeoJSON file, in the file's own coordinates.

    Attributes:
        geometries: Every polygon, line and point, with its label.
        lower_bounds: `[2]`. The minimum x and y of the polygons.
        upper_bounds: `[2]`. The maximum x and y of the polygons.
        crs: The file's `crs` member, which names its coordinate reference system, or None if it has none.
    """

    geometries: list[LabelledGeometry]
    lower_bounds: np.ndarray
    upper_bounds: np.ndarray
    crs: JSONValue

    @property
    def extent(self) -> float:
        """The longer side of the polygons' bounding box."""
        return (self.upper_bounds - self.lower_bounds).max()

    @property
    def is_plausibly_geographic(self) -> bool:
        """Whether the coordinates could be degrees: in range, not projected, and more than `extent` from the origin."""
        is_projected = self.crs is not None and not any(code in str(self.crs) for code in GEOGRAPHIC_CRS_CODES)
        is_in_range = (np.maximum(-self.lower_bounds, self.upper_bounds) <= MAX_LONGITUDE_AND_LATITUDE).all()
        is_near_origin = (np.maximum(self.lower_bounds, -self.upper_bounds) <= self.extent).all()
        return bool(is_in_range and not is_projected and not is_near_origin)

    @property
    def has_ambiguous_units(self) -> bool:
        """Whether the coordinates could be degrees, but the plan would then exceed `MAX_EXTENT_DEGREES`."""
        return self.is_plausibly_geographic and bool(self.extent > MAX_EXTENT_DEGREES)

    @property
    def has_rounded_coordinates(self) -> bool:
        """Whether no coordinate has more than three decimals, which is typical of metres but not of degrees."""
        points = shapely.get_coordinates([geometry for _, geometry in self.geometries])
        return bool(np.allclose(points, points.round(3), rtol=0, atol=1e-9))


def read_floor_plan(path: Path, size: float, coordinates: str = "auto") -> FloorPlan:
    """Read a GeoJSON file and scale it to metres.

    Args:
        path: The GeoJSON file.
        size: The length in metres to which the plan's longer side is scaled.
        coordinates: `planar`, `degrees` for longitude and latitude, or `auto` to infer which from the file.

    Returns:
        The scaled plan.

    Raises:
        InputError: If the file is not a valid plan, or if `coordinates` is `auto` and the units cannot be inferred.
    """
    shapes = read_shapes(path)
    if coordinates != "auto":
        return _build_floor_plan(shapes, size, is_in_degrees=coordinates == "degrees")
    if shapes.has_ambiguous_units and not shapes.has_rounded_coordinates:
        raise InputError(
            f"{path}: its coordinates could be metres or degrees. Set task.coordinates to planar or to degrees."
        )
    is_in_degrees = shapes.is_plausibly_geographic and not shapes.has_ambiguous_units
    return _build_floor_plan(shapes, size, is_in_degrees)


def read_shapes(path: Path) -> GeoJSONShapes:
    """Read and validate the geometries of a GeoJSON file.

    Args:
        path: The GeoJSON file.

    Returns:
        The geometries, in the file's own coordinates.

    Raises:
        InputError: If the file cannot be read or parsed, has an invalid feature or no polygon, or exceeds a limit.
    """
    try:
        document = json.loads(read_bytes(path))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text (at byte {error.start}). Save it as GeoJSON in UTF-8.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply to be GeoJSON.") from None
    try:
        return _parse_document(document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _parse_document(document: JSONValue) -> GeoJSONShapes:
    geometries: list[LabelledGeometry] = []
    for feature_number, feature in enumerate(_get_features(document), start=1):
        geometries.extend(_parse_feature(feature_number, feature))

    polygons = [geometry for _, geometry in geometries if geometry.geom_type == "Polygon"]
    if not polygons:
        raise InputError("there is no polygon. Each place needs one; lines are walls, and points are landmarks.")
    vertex_count = sum(shapely.get_num_coordinates(geometry) for _, geometry in geometries)
    if vertex_count > MAX_VERTICES:
        raise InputError(f"{vertex_count:,} vertices, and the limit is {MAX_VERTICES:,}. Simplify the shapes.")
    lower_bounds, upper_bounds = shapely.total_bounds(polygons).reshape(2, 2)
    return GeoJSONShapes(geometries, lower_bounds, upper_bounds, crs=document.get("crs"))


def _get_features(document: JSONValue) -> list[JSONObject]:
    """Return the features of a `document` that is a FeatureCollection or a single Feature."""
    features = None
    if isinstance(document, dict):
        features = [document] if document.get("type") == "Feature" else document.get("features")
    if not isinstance(features, list) or not all(isinstance(feature, dict) for feature in features):
        raise InputError("expected a GeoJSON FeatureCollection, with a labelled polygon for each place.")
    if len(features) > MAX_FEATURES:
        raise InputError(f"{len(features):,} features, and the limit is {MAX_FEATURES:,}.")
    return features


def _parse_feature(feature_number: int, feature: JSONObject) -> list[LabelledGeometry]:
    """Return the single polygons, lines and points of a feature, each with the feature's label."""
    # A null geometry is valid GeoJSON for a feature without a location, and GIS tools often export such features.
    if "geometry" in feature and feature["geometry"] is None:
        return []
    label = _get_feature_label(feature)
    description = f"feature {feature_number} ({label!r})" if label else f"feature {feature_number}"
    try:
        with warnings.catch_warnings(action="ignore"):
            geometry = shapely.force_2d(shape(feature["geometry"]))
            # The second call splits the multi-part geometries inside a GeometryCollection.
            parts = shapely.get_parts(shapely.get_parts(geometry))
    except (ShapelyError, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"its geometry cannot be read ({error})" if feature.get("geometry") else "it has no geometry"
        raise InputError(f"{description}: {cause}.") from None
    if not len(parts) or any(part.is_empty for part in parts):
        raise InputError(f"{description}: its geometry is empty.")
    for part in parts:
        _check_geometry(part, label, description)
    return [(label or description, part) for part in parts]


def _get_feature_label(feature: JSONObject) -> str:
    """Return the feature's label with normalised whitespace and Unicode form, or "" if it has none."""
    properties = feature.get("properties")
    if not isinstance(properties, dict):
        properties = {}
    values_by_name = {name.strip().casefold(): value for name, value in properties.items()}
    candidates = [values_by_name.get(name) for name in LABEL_PROPERTIES]
    for candidate in (*candidates, feature.get("id")):
        words = [] if candidate is None else str(candidate).split()
        if words:
            return unicodedata.normalize("NFC", " ".join(words))
    return ""


def _check_geometry(geometry: shapely.Geometry, label: str, description: str) -> None:
    """Raise `InputError` if a coordinate is out of range, or if a polygon is invalid or has no `label`."""
    if not (abs(shapely.get_coordinates(geometry)) < MAX_COORDINATE).all():
        raise InputError(f"{description}: a coordinate is not a number with a magnitude below {MAX_COORDINATE:g}.")
    if geometry.geom_type != "Polygon":
        return
    if not geometry.is_valid:
        reason = shapely.is_valid_reason(geometry).replace("[", " at [")
        raise InputError(f"{description}: its outline crosses itself or encloses nothing ({reason}).")
    if not label:
        raise InputError(
            f"{description}: a polygon needs a label, in the property {', '.join(LABEL_PROPERTIES)} or as its id."
        )


def _build_floor_plan(shapes: GeoJSONShapes, size: float, is_in_degrees: bool) -> FloorPlan:
    """Return `shapes` moved to the origin and scaled to `size`. Polygons with the same label are merged."""
    lower_bounds = shapes.lower_bounds
    upper_bounds = shapes.upper_bounds
    axis_scales = np.ones(2)
    if is_in_degrees:
        # A degree of longitude is shorter than a degree of latitude by the cosine of the latitude.
        axis_scales[0] = math.cos(math.radians((lower_bounds[1] + upper_bounds[1]) / 2))
    scale = axis_scales * size / ((upper_bounds - lower_bounds) * axis_scales).max()

    plan = FloorPlan(places={}, walls=[], landmarks=[])
    for label, source_geometry in shapes.geometries:
        geometry = shapely.transform(source_geometry, lambda points: (points - lower_bounds) * scale)
        if geometry.geom_type == "Polygon":
            # Rounding in the transform can make edges cross that only touched before.
            polygon = shapely.make_valid(geometry, method="structure")
            plan.places[label] = plan.places[label] | polygon if label in plan.places else polygon
        elif geometry.geom_type == "Point":
            plan.landmarks.append((label, geometry))
        else:
            plan.walls.append(geometry)
    return plan
