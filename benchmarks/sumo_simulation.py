"""Simulates a signalized four-arm intersection with SUMO (pip install eclipse-sumo), and reads its trajectories.

Coordinates are meters east and north of the intersection's center. The id of each road user starts with its route
in ATARS notation, such as `13v`.
"""

import itertools
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from xml.etree import ElementTree

import numpy as np

from edge_tracker.datatypes.classes import BUS, CAR, TRUCK


@dataclass(frozen=True)
class VehicleType:
    class_id: int
    length_m: float
    width_m: float
    relative_frequency: int


@dataclass(frozen=True)
class Trajectory:
    """The state of one road user at each of n simulation steps."""

    origin_arm: int
    destination_arm: int
    vehicle_type: VehicleType | None  # None for a pedestrian
    steps: np.ndarray  # (n,)
    positions_m: np.ndarray  # (n, 2); for a vehicle, the center of its front bumper
    headings_degrees: np.ndarray  # (n,) clockwise from north
    speeds_mps: np.ndarray  # (n,)
    lane_positions_m: np.ndarray  # (n,) the distance from the start of the lane
    lane_ids: np.ndarray  # (n,)


ARM_ENDPOINTS_M = {1: (0, -100), 2: (100, 0), 3: (0, 100), 4: (-100, 0)}  # counterclockwise from the south
VEHICLE_TYPES = {
    "car": VehicleType(CAR, length_m=4.5, width_m=1.8, relative_frequency=20),
    "bus": VehicleType(BUS, length_m=12, width_m=2.5, relative_frequency=1),
    "truck": VehicleType(TRUCK, length_m=7.5, width_m=2.4, relative_frequency=1),
}
STEP_SECONDS = 0.1
SIGNAL_CYCLE_SECONDS = 90
LANE_WIDTH_M = 3.2  # SUMO's default
THROUGH_VEHICLES_PER_HOUR = 200  # on each route
TURNING_VEHICLES_PER_HOUR = 50
PEDESTRIANS_PER_HOUR = 20

# SUMO derives these from the ids of the center node and of the edges.
INTERNAL_LANE_PREFIX = ":C"
CROSSWALK_LANE_PREFIX = ":C_c"
EXIT_LANE_PREFIX = "out"


def is_through_route(origin_arm, destination_arm):
    return abs(origin_arm - destination_arm) == 2


def run_simulation(directory, duration_seconds, seed):
    """Write the network to `net.xml` and the trajectories to `fcd.xml` in `directory`."""
    (directory / "nodes.xml").write_text(_build_nodes_xml())
    (directory / "edges.xml").write_text(_build_edges_xml())
    (directory / "routes.xml").write_text(_build_routes_xml(duration_seconds))
    netconvert_command = (
        "netconvert -n nodes.xml -e edges.xml -o net.xml --crossings.guess --no-turnarounds"
        f" --tls.cycle.time {SIGNAL_CYCLE_SECONDS} --offset.disable-normalization"
    )
    sumo_command = (
        f"sumo -n net.xml -r routes.xml --step-length {STEP_SECONDS} --end {duration_seconds} --seed {seed}"
        " --fcd-output fcd.xml --lanechange.duration 3 --time-to-teleport -1"
    )
    for command in (netconvert_command, sumo_command):
        subprocess.run([*command.split(), "--xml-validation", "never"], cwd=directory, check=True, capture_output=True)


def read_trajectories(directory):
    rows_by_user = defaultdict(list)
    lane_ids_by_user = defaultdict(list)
    for _, element in ElementTree.iterparse(directory / "fcd.xml"):
        if element.tag != "timestep":
            continue
        step = round(float(element.get("time")) / STEP_SECONDS)
        for road_user in element:
            user_key = (road_user.get("id"), road_user.get("type"))
            values = [float(road_user.get(name)) for name in ("x", "y", "angle", "speed", "pos")]
            rows_by_user[user_key].append([step, *values])
            lane_ids_by_user[user_key].append(road_user.get("lane") or road_user.get("edge"))
        element.clear()

    trajectories = []
    for (user_id, type_name), rows in rows_by_user.items():
        steps, x_m, y_m, headings_degrees, speeds_mps, lane_positions_m = np.array(rows).T
        trajectory = Trajectory(
            origin_arm=int(user_id[0]),
            destination_arm=int(user_id[1]),
            vehicle_type=VEHICLE_TYPES.get(type_name),
            steps=steps.astype(int),
            positions_m=np.column_stack([x_m, y_m]),
            headings_degrees=headings_degrees,
            speeds_mps=speeds_mps,
            lane_positions_m=lane_positions_m,
            lane_ids=np.array(lane_ids_by_user[user_id, type_name]),
        )
        trajectories.append(trajectory)
    return trajectories


def read_road_dimensions_m(directory):
    """Return the distances from the intersection's center to the curb and to the stop line."""
    outer_lane = ElementTree.parse(directory / "net.xml").find(".//lane[@id='in1_1']")
    lane_end = outer_lane.get("shape").split()[-1]
    x_m, y_m = map(float, lane_end.split(","))
    return x_m + LANE_WIDTH_M / 2, -y_m


def read_signal_cycle_seconds(directory):
    phases = ElementTree.parse(directory / "net.xml").findall(".//phase")
    return sum(float(phase.get("duration")) for phase in phases)


def _build_nodes_xml():
    arm_nodes = "".join(f'<node id="n{arm}" x="{x}" y="{y}"/>' for arm, (x, y) in ARM_ENDPOINTS_M.items())
    return f'<nodes><node id="C" x="0" y="0" type="traffic_light"/>{arm_nodes}</nodes>'


def _build_edges_xml():
    road_attributes = 'numLanes="2" speed="13.9" sidewalkWidth="3"'
    edges = []
    for arm in ARM_ENDPOINTS_M:
        edges.append(f'<edge id="in{arm}" from="n{arm}" to="C" {road_attributes}/>')
        edges.append(f'<edge id="out{arm}" from="C" to="n{arm}" {road_attributes}/>')
    return f"<edges>{''.join(edges)}</edges>"


def _build_routes_xml(duration_seconds):
    vehicle_types = "".join(
        f'<vType id="{name}" length="{vehicle_type.length_m}" width="{vehicle_type.width_m}"'
        f' probability="{vehicle_type.relative_frequency}"/>'
        for name, vehicle_type in VEHICLE_TYPES.items()
    )
    flows = []
    for origin, destination in itertools.permutations(ARM_ENDPOINTS_M, 2):
        is_through = is_through_route(origin, destination)
        vehicles_per_hour = THROUGH_VEHICLES_PER_HOUR if is_through else TURNING_VEHICLES_PER_HOUR
        route_attributes = f'from="in{origin}" to="out{destination}"'
        flows.append(
            f'<flow id="{origin}{destination}v" type="mix" {route_attributes} end="{duration_seconds}"'
            f' probability="{vehicles_per_hour / 3600}" departLane="best"/>'
        )
        flows.append(
            f'<personFlow id="{origin}{destination}p" end="{duration_seconds}"'
            f' probability="{PEDESTRIANS_PER_HOUR / 3600}" departPos="50">'
            f'<walk {route_attributes} arrivalPos="40"/></personFlow>'
        )
    return f'<routes><vTypeDistribution id="mix">{vehicle_types}</vTypeDistribution>{"".join(flows)}</routes>'
