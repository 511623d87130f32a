"""Message parts that several report tests use."""

from datetime import timedelta

from tests.support.message_factory import START_TIME, make_counts_message

BINS_PER_HOUR = 4
BINS_PER_DAY = 96
MONDAY_BIN_INDEX = 2 * BINS_PER_DAY  # START_TIME is a Saturday.


def format_time(offset_seconds):
    return (START_TIME + timedelta(seconds=offset_seconds)).isoformat()


def make_places(bearings_by_name, **fields_by_name):
    return [
        {"name": name, "number": number, "bearing": bearing, **fields_by_name.get(name, {})}
        for number, (name, bearing) in enumerate(bearings_by_name.items(), start=1)
    ]


def make_junction_layout(**fields):
    """Four arms, clockwise from the top of the image, and a corner clockwise of each."""
    return {
        "arms": make_places({"a": 0, "b": 90, "c": 180, "d": 270}),
        "corners": make_places({"ab": 45, "bc": 135, "cd": 225, "da": 315}),
        **fields,
    }


def make_movement_row(origin, destination, turn, count, class_name="car"):
    return {"kind": "movement", "from": origin, "to": destination, "turn": turn, "class": class_name, "count": count}


def make_junction_bin(bin_index, rows, **fields):
    return make_counts_message(bin_index, rows, **({"layout": make_junction_layout()} | fields))


def make_run(run_number, recording_digit="a", start_seconds=0, end_seconds=900):
    """Return the `run` of a recording. A higher `run_number` began later."""
    return {
        "id": f"{run_number:032x}",
        "began": format_time(1_000_000 + run_number),
        "source": "recording",
        "recording": recording_digit * 16,
        "start": format_time(start_seconds),
        "end": format_time(end_seconds),
    }
