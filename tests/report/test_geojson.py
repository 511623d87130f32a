import json

from tests.support.message_factory import make_counts_message, make_track_message

PATH_LONLAT = [[2.35, 48.85], [2.36, 48.86]]


def test_georeferenced_track_becomes_line_string(make_report, output_directory):
    make_report([make_counts_message(), make_track_message(path_lonlat=PATH_LONLAT, speed_kmh=31)])
    [feature] = json.loads((output_directory / "paths.geojson").read_text())["features"]
    assert feature["geometry"] == {"type": "LineString", "coordinates": PATH_LONLAT}
    assert feature["properties"] == {
        "sensor": "pole",
        "camera": "north",
        "time": "2026-03-28T00:00:00+00:00",
        "kind": "track",
        "class": "car",
        "speed_kmh": 31,
    }


def test_report_without_coordinates_deletes_previous_geojson(make_report, output_directory):
    make_report([make_counts_message(), make_track_message(path_lonlat=PATH_LONLAT)])
    make_report([make_counts_message(), make_track_message()])
    assert not (output_directory / "paths.geojson").exists()
