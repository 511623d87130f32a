import pytest

from edge_tracker.errors import UserError
from edge_tracker.web.setup.coordinates import parse_position


@pytest.mark.parametrize(
    ("texts", "expected_position"),
    [
        (("7,5", "\N{MINUS SIGN}3.25 m"), (7.5, -3.25)),
        (("0,125", "512345,678"), (0.125, 512345.678)),
        (("7.5, 12", ""), (7.5, 12)),
        (("7,5\t12,25", "99"), (7.5, 12.25)),
        (("", "(7.5; -2)"), (7.5, -2)),
        (("7", ""), None),
    ],
)
def test_metric_position_is_parsed(texts, expected_position):
    assert parse_position(texts, "metres") == expected_position


@pytest.mark.parametrize(
    "texts",
    [
        ("51.51, -0.125", ""),
        ("51.51,-0.125", ""),
        ("51,51, \N{EN DASH}0,125", ""),
        ("51,51\N{NO-BREAK SPACE}-0,125", ""),
        ("51.51° N, 0.125° W", ""),
        ("51°30'36.0\"N 0°07'30.0\"W", ""),
        ("51°30\N{PRIME}36\N{DOUBLE PRIME}N0°7\N{PRIME}30\N{DOUBLE PRIME}W", ""),
        ("N 51° 30.6' W 000° 07.5'", ""),
        ("0.125w 51.51n", ""),
        ("51 30 36 N", "-0°7'30\""),
    ],
)
def test_geographic_position_is_parsed(texts):
    assert parse_position(texts, "degrees") == (51.51, -0.125)


@pytest.mark.parametrize(
    ("texts", "units", "expected_message"),
    [
        (("1,234", "0"), "metres", "ambiguous"),
        (("1 234,5", "0"), "metres", "ambiguous"),
        (("1,2,3", "0"), "metres", "cannot read"),
        (("7 ft", "0"), "metres", "cannot read"),
        (("51°30'36\"N", "0"), "metres", "is in degrees"),
        (("116.4074, 39.9042", ""), "degrees", "latitude must be between -85 and 85"),
        (("0.125 W", "51.51 N"), "degrees", "Swap the two fields"),
        (("-51.5 N", "0"), "degrees", "cannot read"),
        (("51°75'", "0"), "degrees", "cannot read"),
    ],
)
def test_invalid_position_is_refused(texts, units, expected_message):
    with pytest.raises(UserError, match=expected_message):
        parse_position(texts, units)
