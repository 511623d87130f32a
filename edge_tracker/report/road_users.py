"""The groups of classes that traffic studies report."""

from edge_tracker.datatypes.classes import BICYCLE, BUS, CAR, CLASS_NAMES, MOTORCYCLE, TRUCK

HEAVY_VEHICLE_IDS = [BUS, TRUCK]
MOTOR_VEHICLE_IDS = [MOTORCYCLE, CAR, *HEAVY_VEHICLE_IDS]
VEHICLE_IDS = [BICYCLE, *MOTOR_VEHICLE_IDS]
MOTOR_VEHICLE_CLASSES = [CLASS_NAMES[class_id] for class_id in MOTOR_VEHICLE_IDS]
