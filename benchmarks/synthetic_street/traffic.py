"""Random traffic at a four-arm intersection. Coordinates are meters east and north of its center."""

from dataclasses import dataclass

import numpy as np

ARM_NAMES = ("south", "east", "north", "west")  # each is the previous one turned a quarter counterclockwise
ROAD_HALF_WIDTH_M = 4.0
LANE_OFFSET_M = 2.0
ARM_START_M = 8.0
ARM_LENGTH_M = 70.0
CURVE_POINT_COUNT = 20
COLLISION_STEP_SECONDS = 0.2
CLEARANCE_M = 2.8
ARRIVAL_ATTEMPTS_PER_SECOND = 0.6
SPEED_RANGE_MPS = (5.5, 8.0)
ORIGIN_PROBABILITIES = (0.18, 0.3, 0.17, 0.35)
TURN_PROBABILITIES = (0.22, 0.56, 0.22)  # right, through, left
CLASS_PROBABILITIES = {"car": 0.9, "truck": 0.06, "bus": 0.04}
LENGTHS_M = {"car": 4.4, "truck": 7.0, "bus": 10.5}
BODY_COLORS_BGR = [(225, 225, 225), (175, 172, 168), (48, 45, 42), (45, 45, 170), (140, 80, 35), (105, 102, 98)]


@dataclass(frozen=True)
class Vehicle:
    class_name: str
    color_bgr: tuple
    origin: str
    destination: str
    path: np.ndarray  # (n,) complex positions
    times: np.ndarray  # (n,) seconds

    @property
    def arrival_time(self):
        """When the vehicle's center enters its destination arm."""
        return self.times[-2]

    def get_positions(self, times):
        return np.interp(times, self.times, self.path)

    def get_headings(self, times):
        """Return complex unit vectors."""
        step = self.get_positions(times + COLLISION_STEP_SECONDS) - self.get_positions(times - COLLISION_STEP_SECONDS)
        return step / abs(step)


def build_path(origin_index, turn_index):
    """Return the lane's center line: straight in, a quadratic Bezier curve through the intersection, straight out."""
    exit_rotation = 1j ** (turn_index + 1)
    entry_point = LANE_OFFSET_M - ARM_START_M * 1j
    exit_point = (-LANE_OFFSET_M - ARM_START_M * 1j) * exit_rotation
    control_point = complex(entry_point.real, 0 if exit_rotation == -1 else exit_point.imag)
    t = np.linspace(0, 1, CURVE_POINT_COUNT)
    curve = (1 - t) ** 2 * entry_point + 2 * t * (1 - t) * control_point + t**2 * exit_point
    path = [entry_point - ARM_LENGTH_M * 1j, *curve, exit_point - ARM_LENGTH_M * 1j * exit_rotation]
    return np.array(path) * 1j**origin_index


def is_collision(first, second):
    times = np.arange(
        max(first.times[0], second.times[0]), min(first.times[-1], second.times[-1]), COLLISION_STEP_SECONDS
    )
    axes = [
        vehicle.get_positions(times)
        + np.outer([-0.5, 0, 0.5], vehicle.get_headings(times)) * LENGTHS_M[vehicle.class_name]
        for vehicle in (first, second)
    ]
    return bool((abs(axes[0][:, None] - axes[1][None]) < CLEARANCE_M).any())


def generate_vehicles(duration_seconds, seed):
    """Return Poisson arrivals at constant speeds, without those that would collide with an earlier one."""
    rng = np.random.default_rng(seed)
    vehicles = []
    attempt_count = round(duration_seconds * ARRIVAL_ATTEMPTS_PER_SECOND)
    for start_time in np.sort(rng.uniform(0, duration_seconds, attempt_count)):
        origin_index = rng.choice(len(ARM_NAMES), p=ORIGIN_PROBABILITIES)
        turn_index = rng.choice(len(TURN_PROBABILITIES), p=TURN_PROBABILITIES)
        path = build_path(origin_index, turn_index)
        distances_m = np.concatenate([[0], np.cumsum(abs(np.diff(path)))])
        vehicle = Vehicle(
            class_name=str(rng.choice(list(CLASS_PROBABILITIES), p=list(CLASS_PROBABILITIES.values()))),
            color_bgr=BODY_COLORS_BGR[rng.integers(len(BODY_COLORS_BGR))],
            origin=ARM_NAMES[origin_index],
            destination=ARM_NAMES[(origin_index + turn_index + 1) % len(ARM_NAMES)],
            path=path,
            times=start_time + distances_m / rng.uniform(*SPEED_RANGE_MPS),
        )
        if not any(is_collision(vehicle, other) for other in vehicles if other.times[-1] > start_time):
            vehicles.append(vehicle)
    return vehicles
