"""Floor plans for tests."""

import json


def create_feature(kind, coordinates, **properties):
    return {"type": "Feature", "properties": properties, "geometry": {"type": kind, "coordinates": coordinates}}


def create_room(name, x0, y0, x1, y1):
    return create_feature("Polygon", [[[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]]], place=name)


def create_three_rooms():
    """Return a hall between two rooms, with a wall and a door on its east side."""
    wall = create_feature("MultiLineString", [[[6, 0], [6, 1]], [[6, 3], [6, 4]]])
    return [create_room("Küche", 0, 0, 4, 4), create_room("hall", 4, 0, 6, 4), create_room("007", 6, 0, 10, 4), wall]


def save_plan(directory, features, **members):
    path = directory / "plan.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **members}), encoding="utf-8")
    return path


EMBEDDING_TABLE = "place,feature0,feature1\nKüche,0.5,-1.25\nhall,2,0\n007,3.5,1e-3\n"
EMBEDDINGS = [[0.5, -1.25], [2, 0], [3.5, 1e-3]]
