import pytest

from edge_tracker.protocol.schema import Place
from edge_tracker.report.compass import assign_compass
from tests.report.factories import make_places


@pytest.mark.parametrize(
    ("bearings_by_name", "configured_points", "expected_points"),
    [
        ({"a": 40, "b": 95, "c": 200, "d": 280}, {}, "N E S W"),
        ({"a": 70, "b": 110, "c": 250, "d": 280}, {}, "N E S W"),
        ({"a": 0, "b": 90, "c": 180, "d": 270}, {"a": "S"}, "S W N E"),
        ({"a": 0, "b": 90, "c": 180}, {"a": "NE"}, "NE SE SW"),
        ({"Main St south": 0, "west_arm": 90, "NorthLeg": 180, "E": 270}, {}, "S W N E"),
        ({"Northbound": 0, "EB": 90, "south-west road": 30}, {}, "S W SW"),
        ({"Queen's Road": 0, "Weston": 90, "north to south": 180}, {}, "N E S"),
        ({"North St 1": 90, "North St 2": 270}, {}, "E W"),
        ({"north": 0, "b": 180}, {"north": "E"}, "E W"),
        ({"a": 0, "b": 50, "c": 90, "d": 180, "f": 270}, {}, "N NE E S W"),
    ],
)
def test_compass_comes_from_configuration_name_or_image(bearings_by_name, configured_points, expected_points):
    fields_by_name = {name: {"compass": point} for name, point in configured_points.items()}
    arms = assign_compass([Place(**place) for place in make_places(bearings_by_name, **fields_by_name)])
    points_by_name = {arm.name: arm.compass for arm in arms}
    assert [points_by_name[name] for name in bearings_by_name] == expected_points.split()
