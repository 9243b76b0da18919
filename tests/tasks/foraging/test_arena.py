"""Building arenas from GeoJSON floor plans."""

import json
import shutil

import floor_plans
import numpy as np
import pytest
import shapely
from helpers import STORED_DIRECTORY

import gemjax
from gemjax import InputError
from gemjax.spatial import Arena

PLACES = ["Küche", "hall", "007"]
FEATURES = floor_plans.create_three_rooms()
KITCHEN, HALL, EAST_ROOM, WALL = FEATURES


def load_arena(directory, features, **options):
    return Arena.load(str(floor_plans.save_plan(directory, features)), **options)


def transform_features(transform_point):
    """Return `FEATURES` with `transform_point(x, y)` in place of each point."""

    def transform_coordinates(coordinates):
        if isinstance(coordinates[0], int | float):
            return transform_point(*coordinates)
        return [transform_coordinates(part) for part in coordinates]

    return [
        floor_plans.create_feature(
            feature["geometry"]["type"],
            transform_coordinates(feature["geometry"]["coordinates"]),
            **feature["properties"],
        )
        for feature in FEATURES
    ]


@pytest.fixture(scope="module")
def arena(tmp_path_factory):
    return load_arena(tmp_path_factory.mktemp("plan"), FEATURES)


def test_polygons_become_places(arena):
    assert list(arena.places) == PLACES


def test_adjoining_places_have_doorway(arena):
    assert list(arena.doorways) == [("Küche", "hall"), ("hall", "007")]
    np.testing.assert_allclose(arena.doorways["hall", "007"], [0.6, 0.2], atol=0.01)


def test_walls_are_outer_boundary_and_lines(arena):
    total_length = np.linalg.norm(np.diff(arena.walls, axis=1), axis=-1).sum()
    assert total_length == pytest.approx(2.8 + 0.2)


def test_built_in_rooms_form_chain():
    expected_doorways = {("south-west", "north-west"), ("north-west", "north-east"), ("north-east", "south-east")}
    assert set(Arena.load("rooms", 1.2).doorways) == expected_doorways


def test_places_that_touch_at_corner_have_no_doorway(tmp_path):
    rooms = [floor_plans.create_room(f"{x}{y}", x, y, x + 1, y + 1) for x in (0, 1) for y in (0, 1)]
    assert len(load_arena(tmp_path, rooms).doorways) == 4


MULTIPOLYGON_ROOMS = [
    floor_plans.create_feature("MultiPolygon", [room["geometry"]["coordinates"]], NAME=f" {name} ")
    for room, name in zip([KITCHEN, HALL, EAST_ROOM], PLACES, strict=True)
]
OPEN_CLOCKWISE_KITCHEN = floor_plans.create_feature("Polygon", [[[0, 0], [0, 4], [4, 4], [4, 0]]], label="Küche")
EQUIVALENT_DOCUMENTS = {
    "degrees": {"features": transform_features(lambda x, y: [10 + x * 2e-4, 60 + y * 1e-4])},
    "projected": {
        "features": transform_features(lambda x, y: [500_000 + x, 6e6 + y]),
        "crs": {"properties": {"name": "EPSG:32632"}},
    },
    "metres_with_offset": {"features": transform_features(lambda x, y: [50 + x, 60 + y])},
    "null_geometry": {"features": [{"type": "Feature", "properties": None, "geometry": None}, *FEATURES]},
    "z_coordinates": {"features": transform_features(lambda x, y: [x, y, 0.0])},
    "rounding_errors": {"features": [KITCHEN, floor_plans.create_room("hall", 4.001, 0, 6.002, 4), EAST_ROOM, WALL]},
    "multipolygons": {"features": [*MULTIPOLYGON_ROOMS, WALL]},
    "open_clockwise_ring": {"features": [OPEN_CLOCKWISE_KITCHEN, HALL, EAST_ROOM, WALL]},
    "split_place": {
        "features": [
            floor_plans.create_room("Küche", 0, 0, 2, 4),
            floor_plans.create_room("Küche", 2, 0, 4, 4),
            *FEATURES[1:],
        ]
    },
}


@pytest.mark.parametrize("variant", EQUIVALENT_DOCUMENTS)
def test_equivalent_geojson_gives_same_arena(arena, variant, tmp_path):
    document = {"type": "FeatureCollection", **EQUIVALENT_DOCUMENTS[variant]}
    path = tmp_path / "plan.geojson"
    path.write_text(json.dumps(document, indent=1, ensure_ascii=False), "utf-8-sig", newline="\r\n")
    actual = Arena.load(str(path))
    assert list(actual.places) == PLACES
    assert list(actual.doorways) == list(arena.doorways)
    assert shapely.hausdorff_distance(actual.floor, arena.floor) < 1e-3


INVALID_FEATURES = {
    "self_intersection": (
        floor_plans.create_feature("Polygon", [[[0, 4], [2, 6], [2, 4], [0, 6], [0, 4]]], place="bow"),
        r"feature 5 \('bow'\).*crosses",
    ),
    "detached_place": (floor_plans.create_room("shed", 11, 0, 14, 4), "'shed' cannot be reached"),
    "blocked_doorway": (floor_plans.create_feature("LineString", [[6, 0.9], [6, 3.1]]), "'007' cannot be reached"),
    "detached_part": (floor_plans.create_room("hall", 11, 0, 14, 4), "a part of the place 'hall' cannot"),
    "overlap": (floor_plans.create_room("rug", 1, 1, 3, 3), "'Küche' and 'rug' overlap"),
    "missing_label": (floor_plans.create_room(None, 0, 4, 4, 8), "feature 5: a polygon needs a label"),
    "outside_landmark": (floor_plans.create_feature("Point", [20, 20], name="mast"), "'mast' is outside"),
    "missing_geometry": (
        {"type": "Feature", "properties": {"name": "note"}, "shape": None},
        r"\('note'\): it has no geometry",
    ),
    "text_coordinate": (
        floor_plans.create_feature("Polygon", [[[0, 0], [1, "x"]]], place="odd"),
        r"\('odd'\): its geometry cannot be read",
    ),
    "nan_coordinate": (floor_plans.create_feature("Point", [float("nan"), 0]), "feature 5: a coordinate"),
}


@pytest.mark.parametrize(("feature", "message"), INVALID_FEATURES.values(), ids=INVALID_FEATURES)
def test_error_identifies_invalid_feature(feature, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_arena(tmp_path, [*FEATURES, feature])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(b"", "not valid JSON", id="empty"),
        pytest.param(b"[]", "FeatureCollection", id="list"),
        pytest.param(b"[" * 10**6, "nested", id="deep_nesting"),
        pytest.param(b'{"\xfc": 1}', "UTF-8", id="latin_1"),
    ],
)
def test_file_that_is_not_geojson_is_rejected(content, message, tmp_path):
    path = tmp_path / "plan.json"
    path.write_bytes(content)
    with pytest.raises(InputError, match=message):
        Arena.load(str(path))


AMBIGUOUS_FEATURES = transform_features(lambda x, y: [50.123456 + x, 60.123456 + y])


def test_ambiguous_units_are_rejected(tmp_path):
    with pytest.raises(InputError, match="metres or degrees"):
        load_arena(tmp_path, AMBIGUOUS_FEATURES)


def test_coordinates_setting_resolves_ambiguous_units(tmp_path):
    _, _, _, max_y = load_arena(tmp_path, AMBIGUOUS_FEATURES, coordinates="planar").floor.bounds
    assert max_y == pytest.approx(0.4 - 0.025)


def test_format_1_run_reads_ambiguous_units_as_degrees(tmp_path):
    run_path = shutil.copytree(STORED_DIRECTORY / "9d23e11" / "gem-map", tmp_path / "run")
    plan_path = floor_plans.save_plan(tmp_path, transform_features(lambda x, y: [50 + x, 60 + y]))
    plan_path.replace(run_path / "inputs" / "arena.geojson")
    assert gemjax.load_run(run_path).config.task.coordinates == "degrees"
