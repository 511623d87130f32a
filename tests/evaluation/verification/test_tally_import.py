import io
from datetime import datetime, time

import openpyxl
import pytest

from edge_tracker.errors import UserError
from edge_tracker.evaluation.verification.tally_import.sheets import MAX_FILE_BYTES
from edge_tracker.evaluation.verification.targets import ALL_CLASSES, MOTOR_VEHICLE_CLASSES
from edge_tracker.formats.verification import LineDirection, Movement

FORWARD = LineDirection("Rue d'Été", "forward")
LEFT_TURN = Movement("south", "west")
THROUGH = Movement("south", "north")
CLEAN_TALLY = """start,end,line,direction,class,count
07:00,07:15,Rue d'Été,forward,car,12
07:00,07:15,Rue d'Été,forward,truck,1
07:15,07:30,Rue d'Été,forward,car,1234
07:15,07:30,Rue d'Été,forward,truck,0
"""
EXPECTED_COUNTS = {
    (0, 900, FORWARD, ("car",)): 12,
    (0, 900, FORWARD, ("truck",)): 1,
    (900, 1800, FORWARD, ("car",)): 1234,
    (900, 1800, FORWARD, ("truck",)): 0,
}
EQUIVALENT_TALLIES = {
    "clean": CLEAN_TALLY,
    "european_excel": "\ufeffsep=;\r\n" + CLEAN_TALLY.replace(",", ";").replace("1234", "1.234").replace("\n", "\r\n"),
    "tabs": CLEAN_TALLY.replace(",", "\t").replace("1234", "1,234"),
    "title_totals_and_notes": f"Mill Road, by hand\n\n{CLEAN_TALLY},,,,,\nTotal,,,,,1247\nLight rain\n",
    "units_row": CLEAN_TALLY.replace("count\n", "count\nhh:mm,hh:mm,,,,veh\n"),
    "case_and_typography": CLEAN_TALLY.upper().replace("'", "\N{RIGHT SINGLE QUOTATION MARK}").replace(",", " , "),
    "omitted_zero": CLEAN_TALLY.rpartition("07:15,07:30")[0],
    "merged_cells": "start,end,line,direction,class,count\n07:00,07:15,Rue d'Été,forward,car,12\n,,,,truck,1\n"
    "07:15,07:30,,,car,1234\n",
    "class_columns": "Time,Line,Direction,Cars,Vans,Lorries,Total,Notes\n"
    "07:00-07:15,Rue d'Été,fwd,10,2,1,13,rain\n07:15 \N{EN DASH} 07:30,Rue d'Été,fwd,1234,,-,1234,\n",
    "target_columns": "Start,Rue d'Été forward cars,Rue d'Été forward trucks\n700,12,1\n715,1234.0,0\n",
    "duration": "Date,From,Minutes,Line,Direction,Car,HGV\n"
    "06/05/2026,7:00 AM,15,Rue d'Été,forward,12,1\n5/6/26,7.15,15,Rue d'Été,forward,1234,0\n",
    "offsets": "start_seconds,end_seconds,line,car,truck\n"
    "0,900,Rue d'Été forward,12,1\n900,1800,Rue d'Été forward,1234,0\n",
}


def list_counts(tally):
    return {
        (interval.start_seconds, interval.end_seconds, manual.target, manual.classes): manual.count
        for interval in tally.intervals
        for manual in interval.counts
    }


def save_workbook(rows_by_sheet):
    workbook = openpyxl.Workbook()
    for name, rows in rows_by_sheet.items():
        worksheet = workbook.create_sheet(name)
        for row in rows:
            worksheet.append(row)
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


@pytest.mark.parametrize("text", EQUIVALENT_TALLIES.values(), ids=EQUIVALENT_TALLIES)
def test_equivalent_layouts_give_the_same_counts(import_content, text):
    assert list_counts(import_content(text)) == EXPECTED_COUNTS


def test_workbook_with_time_cells_and_several_sheets(import_content):
    header = ["Start", "End", "Line", "Direction", "Car", "Truck"]
    content = save_workbook(
        {
            "Site": [["Mill Road"]],
            "First": [header, [time(7), time(7, 14, 59, 999_000), "Rue d'Été", "forward", 12, 1]],
            "Second": [header, [datetime(2026, 5, 6, 7, 15), time(7, 30), "Rue d'Été", "forward", 1234.0, None]],
        }
    )

    assert list_counts(import_content(content)) == EXPECTED_COUNTS


@pytest.mark.parametrize(
    "text",
    [
        "from,to,origin,destination,car\n07:00,07:15,south,west,3\n07:00,07:15,south,north,5\n",
        "start,end,from,to,car\n07:00,07:15,south,west,3\n07:00,07:15,,north,5\n",
        "start,end,approach,turn,car\n07:00,07:15,South,L,3\n07:00,07:15,South,Thru,5\n",
        "start,end,class,south > west,south to north\n07:00,07:15,car,3,5\n",
        ",,,South,,\nStart,End,Class,Left,Thru,Total\n07:00,07:15,car,3,5,8\n",
    ],
)
def test_movement_layouts(import_content, text):
    assert list_counts(import_content(text)) == {(0, 900, LEFT_TURN, ("car",)): 3, (0, 900, THROUGH, ("car",)): 5}


@pytest.mark.parametrize(
    "start",
    [
        "7h15",
        "0715",
        "07:15:00",
        "2026-05-06T05:15:00Z",
        "2026-05-06T01:15:00-04:00",
        "06.05.2026 07:15",
        "6-May-26 7:15 am",
        "0.302083333",
        "46148.302083333",
        "1778044500",
    ],
)
def test_time_spellings(import_content, start):
    (interval,) = import_content(f"start,minutes,line,car\n{start},15,path,1\n").intervals

    assert (interval.start_seconds, interval.end_seconds) == (900, 1800)


def test_interval_across_midnight(import_content):
    text = "start,end,line,car\n23:45,24:00,path,1\n00:00,00:15,path,2\n"
    intervals = import_content(text, start=datetime(2026, 5, 6, 23, 30)).intervals

    assert [(interval.start_seconds, interval.end_seconds) for interval in intervals] == [(900, 1800), (1800, 2700)]


@pytest.mark.parametrize(
    ("start", "duration_seconds"), [(datetime(2026, 10, 25, 2), 7200), (datetime(2026, 5, 6, 2), 2 * 86_400)]
)
def test_time_that_occurs_twice_is_refused(import_content, start, duration_seconds):
    with pytest.raises(UserError, match=r"row 2: start '02:15' occurs more than once.*T02:15:00\+02:00"):
        import_content("start,minutes,line,car\n02:15,15,path,1\n", start, duration_seconds)


def test_class_groups(import_content):
    text = "start,end,line,class,count\n07:00,07:15,path forward,motor vehicles,1\n07:15,07:30,path,,2\n"
    counts = list_counts(import_content(text))

    assert counts == {
        (0, 900, LineDirection("path", "forward"), MOTOR_VEHICLE_CLASSES): 1,
        (900, 1800, LineDirection("path", "both"), ALL_CLASSES): 2,
    }


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "no header row"),
        ("start,end,line,car\n", "no count under the header"),
        (CLEAN_TALLY.encode("cp1252"), "CSV UTF-8"),
        (b"PK\x03\x04 damaged", "not a readable xlsx workbook"),
        (b"," * (MAX_FILE_BYTES + 1), "larger than the limit of 5 MB"),
        (CLEAN_TALLY.replace("Rue", "Road"), "row 2: .Road d'Été forward. is not a line direction.*Rue d'Été"),
        (CLEAN_TALLY.replace("truck", "tram"), "row 3: class 'tram' is unknown"),
        (CLEAN_TALLY.replace("1234", "-4"), "row 4: expected a non-negative number in column 'count', got '-4'"),
        (CLEAN_TALLY.replace("1234", ""), "row 4: column 'count' is empty"),
        (CLEAN_TALLY.replace("1234", "1.5"), "row 4: expected a whole number"),
        (CLEAN_TALLY.replace("1234", "1.000"), "row 4: '1.000' in column 'count' is ambiguous"),
        (CLEAN_TALLY.replace("1234", "1,234"), "row 4: it has more cells than the header"),
        (CLEAN_TALLY.replace("07:00", "06:00"), "row 2: start '06:00' is outside the recording.*07:00:00.*CEST"),
        (CLEAN_TALLY.replace("07:00", "2026-06-05 07:00"), "row 2: start .* is outside the recording"),
        (CLEAN_TALLY.replace("07:30", "07:10"), "row 4: end '07:10' must be after the start"),
        (CLEAN_TALLY.replace("truck", "car"), "row 3: .* is already counted .* in row 2"),
        (CLEAN_TALLY + "07:10,07:20,Rue d'Été,both,car,3\n", "row 6: .* is already counted .* in row 2"),
        (CLEAN_TALLY + "07:00,07:15,Rue d'Été,forward,heavy,3\n", "row 6: .* is already counted .* in row 3"),
        ("start,end,line,car,tram\n07:00,07:15,path,1,2\n", "row 1: column 'tram' has numbers"),
        ("start,line,car\n07:00,path,1\n08:00,path,1\n", "row 2: the length of the interval is unknown"),
        ("start,end,line,car\n08:30,08:45,path,1\n", "row 2: only 600 s of this 900 s interval were observed"),
        ("start,end,line,count\n07:00,07:15,path,1\n", "row 2: the count has no class"),
        ("start,end,from,to,car\n07:00,07:15,bank,park,1\n", "row 2: .* counts only pedestrian"),
    ],
    ids=lambda value: repr(value[-25:]),
)
def test_invalid_tally_is_refused_with_its_cause(import_content, content, expected_message):
    with pytest.raises(UserError, match=f"^tally.csv: .*{expected_message}"):
        import_content(content)
