"""The road user classes, their integer ids, and the groups of similar classes."""

from __future__ import annotations

from typing import Literal, get_args

import numpy as np

ClassName = Literal["pedestrian", "bicycle", "motorcycle", "car", "bus", "truck"]
CLASS_NAMES: tuple[str, ...] = get_args(ClassName)

# A class id is an index into CLASS_NAMES.
PEDESTRIAN = CLASS_NAMES.index("pedestrian")
BICYCLE = CLASS_NAMES.index("bicycle")
MOTORCYCLE = CLASS_NAMES.index("motorcycle")
CAR = CLASS_NAMES.index("car")
BUS = CLASS_NAMES.index("bus")
TRUCK = CLASS_NAMES.index("truck")
UNKNOWN_CLASS = -1

# Detectors often confuse the classes of one group, and rarely those of different groups.
PERSON_GROUP = 0
TWO_WHEELER_GROUP = 1
VEHICLE_GROUP = 2
UNKNOWN_GROUP = 3

# Maps a class id to its group.
CLASS_GROUPS = np.array(
    [
        PERSON_GROUP,  # PEDESTRIAN
        TWO_WHEELER_GROUP,  # BICYCLE
        TWO_WHEELER_GROUP,  # MOTORCYCLE
        VEHICLE_GROUP,  # CAR
        VEHICLE_GROUP,  # BUS
        VEHICLE_GROUP,  # TRUCK
        UNKNOWN_GROUP,  # UNKNOWN_CLASS is -1, so it indexes the last entry
    ]
)
