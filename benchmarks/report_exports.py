"""Checks that SUMO's routeSampler.py and LibreOffice accept the report of a simulated intersection.

Needs SUMO (pip install eclipse-sumo) and LibreOffice Calc (soffice).
"""

import argparse
import csv
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import sumo
from playwright.sync_api import sync_playwright

from benchmarks import sumo_simulation
from benchmarks.noisy_detections import START_TIME, run_on_noisy_detections
from benchmarks.results import print_results
from benchmarks.sumo import FRAME_SIZE, compute_true_boxes, make_intersection, project_to_image
from tests.support.daemon_process import build_command, write_config

ROUTE_SAMPLER_PATH = Path(sumo.SUMO_HOME) / "tools" / "routeSampler.py"
SCREENSHOT_VIEWPORT = {"width": 1140, "height": 1192}
CALIBRATION_POINTS_M = [(-20, -20), (20, -20), (20, 20), (-20, 20)]
RECOUNT_BIN_SECONDS = 60
OFFICE_NAMESPACES = {
    "table": "urn:oasis:names:tc:opendocument:xmlns:table:1.0",
    "office": "urn:oasis:names:tc:opendocument:xmlns:office:1.0",
}
VALUE_ATTRIBUTE = f"{{{OFFICE_NAMESPACES['office']}}}value"


def report_simulation(directory, duration_seconds):
    """Simulate, count and report. Return the true number of vehicles by origin and destination edge."""
    sumo_simulation.run_simulation(directory, duration_seconds, seed=1)
    trajectories = sumo_simulation.read_trajectories(directory)
    true_boxes = np.vstack([compute_true_boxes(trajectory) for trajectory in trajectories])
    intersection = make_intersection(*sumo_simulation.read_road_dimensions_m(directory))
    intersection["sumo_edges"] = {
        f"z{arm}": {"incoming": f"in{arm}", "outgoing": f"out{arm}"} for arm in sumo_simulation.ARM_ENDPOINTS_M
    }
    messages_path = run_on_noisy_detections(directory, true_boxes, FRAME_SIZE, intersection)
    append_calibrated_run(directory, intersection, messages_path)
    command = build_command("report", messages_path, "--out", directory / "report", "--timezone", "UTC")
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Counter(
        (f"in{trajectory.origin_arm}", f"out{trajectory.destination_arm}")
        for trajectory in trajectories
        if trajectory.vehicle_type and trajectory.lane_ids[-1].startswith(sumo_simulation.EXIT_LANE_PREFIX)
    )


def append_calibrated_run(directory, intersection, messages_path):
    """Count again with a calibration and shorter bins. In the report, this run must replace the first."""
    image_points = (project_to_image(np.array(CALIBRATION_POINTS_M)) / FRAME_SIZE).tolist()
    point_pairs = zip(image_points, CALIBRATION_POINTS_M, strict=True)
    camera = {
        "view": "overhead",
        "site": {"title": "Simulated junction"},
        "intersection": intersection,
        "calibration": {"points": [{"image": image, "metres": ground} for image, ground in point_pairs]},
    }
    config_path = write_config(directory, cameras={"drone": camera}, counts={"bin_seconds": RECOUNT_BIN_SECONDS})
    with messages_path.open("a") as messages_file:
        command = build_command("run", directory, "--config", config_path, "--start", START_TIME)
        subprocess.run(command, stdout=messages_file, check=True)


def check_route_sampler(directory, true_counts):
    """Sample routes from sumo.xml, simulate them, and compare their number by interval and turn with the file."""
    counts_path = directory / "report" / "sumo.xml"
    intervals = ElementTree.parse(counts_path).findall("interval")
    interval_seconds = int(intervals[0].get("end")) - int(intervals[0].get("begin"))
    reported_counts = Counter()
    for interval in intervals:
        interval_index = int(interval.get("begin")) // interval_seconds
        for relation in interval.iter("edgeRelation"):
            reported_counts[interval_index, relation.get("from"), relation.get("to")] = int(relation.get("count"))

    routes = "".join(f'<route id="{start}{end}" edges="{start} {end}"/>' for start, end in true_counts)
    (directory / "candidates.xml").write_text(f"<routes>{routes}</routes>")
    sampler_arguments = ["-r", "candidates.xml", "--turn-files", counts_path, "-o", "sampled.xml"]
    subprocess.run([sys.executable, ROUTE_SAMPLER_PATH, *sampler_arguments], cwd=directory, check=True)
    sumo_command = "sumo -n net.xml -r sampled.xml --no-step-log --xml-validation never"
    subprocess.run(sumo_command.split(), cwd=directory, check=True, capture_output=True)

    sampled_counts = Counter()
    for vehicle in ElementTree.parse(directory / "sampled.xml").iter("vehicle"):
        interval_index = int(float(vehicle.get("depart")) // interval_seconds)
        origin, destination = vehicle.find("route").get("edges").split()
        sampled_counts[interval_index, origin, destination] += 1
    return {
        "simulated vehicles that reached an exit": true_counts.total(),
        "vehicles in sumo.xml": reported_counts.total(),
        "vehicles from routeSampler.py": sampled_counts.total(),
        "equal in every interval and turn": sampled_counts == reported_counts,
    }


def check_workbook(directory):
    """Convert study.xlsx with LibreOffice, and compare its turning sheet with the page and turning_counts.csv."""
    report_directory = directory / "report"
    profile_option = f"-env:UserInstallation={(directory / 'office-profile').as_uri()}"
    command = ["soffice", profile_option, "--headless", "--convert-to", "fods", report_directory / "study.xlsx"]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    sheet = ElementTree.parse(directory / "study.fods").find(".//table:table[@table:name='Turns']", OFFICE_NAMESPACES)
    interval_rows = sheet.findall(".//table:table-cell[@office:value-type='date']/..", OFFICE_NAMESPACES)
    interval_totals = [row.findall("*[@office:value]", OFFICE_NAMESPACES)[-1] for row in interval_rows]
    [page_total] = re.findall(r"Road users\s*<dd><b>([\d,]+)", (report_directory / "index.html").read_text())
    with (report_directory / "turning_counts.csv").open(encoding="utf-8-sig") as file:
        csv_total = sum(int(row["total"] or 0) for row in csv.DictReader(file))
    return {
        "rows that LibreOffice reads as dates": len(interval_rows),
        "their total": sum(int(cell.get(VALUE_ATTRIBUTE)) for cell in interval_totals),
        "total of the page": int(page_total.replace(",", "")),
        "total of turning_counts.csv": csv_total,
    }


def save_screenshot(page_path, image_path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport=SCREENSHOT_VIEWPORT
        )
        page.goto(page_path.as_uri())
        page.screenshot(path=image_path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--keep", type=Path, help="a directory in which to keep the generated files")
    parser.add_argument("--screenshot", type=Path, help="a PNG file for the top of the page")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (args.keep or Path(temporary_directory)).resolve()
        true_counts = report_simulation(directory, 60 * args.minutes)
        print_results(check_route_sampler(directory, true_counts) | check_workbook(directory))
        if args.screenshot:
            save_screenshot(directory / "report" / "index.html", args.screenshot)


if __name__ == "__main__":
    main()
