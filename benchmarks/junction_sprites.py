"""Cuts road users and ground textures out of the held-out images of the prepared training sets (models/training).

No licensed set has top-down buses, trucks or pedestrians. A bus or truck is therefore a stretched car, and a pedestrian
is an eye-level photograph that is foreshortened, as a drone sees a person away from its nadir.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from edge_tracker.datatypes.classes import CAR, PEDESTRIAN
from models.training import dataset

VEHICLE_SET_NAMES = ("aerial-cars", "overhead-cars")
PEDESTRIAN_SET_NAME = "capston-person"
TEXTURE_SET_NAME = "aerial-cars"

MIN_VEHICLE_ELONGATION = 1.8  # a shorter box holds a diagonal car
MIN_PEDESTRIAN_ELONGATION = 1.2
MAX_ELONGATION = 5
BORDER_PIXELS = 1  # a box this close to the image's border is truncated
GRAB_CUT_ITERATION_COUNT = 3
MIN_FOREGROUND_FRACTION = 0.3
VEHICLE_OUTLINE_EXPONENT = 6  # of the superellipse that approximates a car's outline
VEHICLE_FEATHER_FRACTION = 0.4

# Regions without vehicles in the last image of TEXTURE_SET_NAME, as (left, top, right, bottom) in pixels.
TEXTURE_REGIONS = {
    "asphalt": (68, 120, 104, 175),
    "sidewalk": (1140, 5, 1150, 25),
    "roofs": (360, 290, 1020, 377),
    "trees": (0, 245, 85, 305),
}


@dataclass(frozen=True)
class Sprites:
    vehicles: list[np.ndarray]  # BGRA, with the long axis horizontal
    pedestrians: list[np.ndarray]  # BGRA, upright
    textures: dict[str, np.ndarray]  # BGR, by the names in TEXTURE_REGIONS


def load_sprites(sets_directory, pedestrian_set_name=PEDESTRIAN_SET_NAME):
    vehicle_images = [image for name in VEHICLE_SET_NAMES for image in _read_held_out_images(sets_directory / name)]
    vehicles = [_cut_out_vehicle(*car) for car in _find_whole_objects(vehicle_images, CAR, MIN_VEHICLE_ELONGATION)]
    pedestrian_images = _read_held_out_images(sets_directory / pedestrian_set_name)
    people = _find_whole_objects(pedestrian_images, PEDESTRIAN, MIN_PEDESTRIAN_ELONGATION)
    pedestrians = [_cut_out_pedestrian(*person) for person in people]
    ground = _read_held_out_images(sets_directory / TEXTURE_SET_NAME)[-1].decode_image()
    textures = {name: ground[top:bottom, left:right] for name, (left, top, right, bottom) in TEXTURE_REGIONS.items()}
    return Sprites(vehicles, [sprite for sprite in pedestrians if sprite is not None], textures)


def _read_held_out_images(path):
    images = dataset.read_set(path, use_model_labels=False)
    return images[dataset.get_training_count(len(images)) :]


def _find_whole_objects(labeled_images, class_id, min_elongation):
    """Yield (BGR image, integer xyxy) for each elongated box of `class_id` that is not truncated."""
    for labeled_image in labeled_images:
        image = labeled_image.decode_image()
        labels = labeled_image.get_labels(dataset.POSITIVE)
        for xyxy in labels[dataset.get_class_ids(labels) == class_id, dataset.BOX_COLUMNS].round().astype(int):
            sides = xyxy[2:] - xyxy[:2]
            is_inside = xyxy[:2].min() >= BORDER_PIXELS and (labeled_image.size - xyxy[2:]).min() >= BORDER_PIXELS
            if is_inside and min_elongation * sides.min() <= sides.max() <= MAX_ELONGATION * sides.min():
                yield image, xyxy.tolist()


def _cut_out_vehicle(image, xyxy):
    left, top, right, bottom = xyxy
    crop = image[top:bottom, left:right]
    if bottom - top > right - left:
        crop = np.rot90(crop)
    y, x = (np.linspace(-1, 1, side + 2)[1:-1] for side in crop.shape[:2])
    radius = y[:, None] ** VEHICLE_OUTLINE_EXPONENT + x**VEHICLE_OUTLINE_EXPONENT
    alpha = ((1 - radius) / VEHICLE_FEATHER_FRACTION).clip(0, 1)
    return np.dstack([crop, (255 * alpha).astype(np.uint8)])


def _cut_out_pedestrian(image, xyxy):
    """Segment the box by GrabCut. Return None for a person who is not upright or not segmented."""
    left, top, right, bottom = xyxy
    crop = image[top:bottom, left:right]
    if right - left > bottom - top:
        return None
    labels = np.zeros(image.shape[:2], np.uint8)
    cv2.setRNGSeed(0)
    rectangle = (left, top, right - left, bottom - top)
    cv2.grabCut(image, labels, rectangle, None, None, GRAB_CUT_ITERATION_COUNT, cv2.GC_INIT_WITH_RECT)
    is_foreground = labels[top:bottom, left:right] == cv2.GC_PR_FGD
    if is_foreground.mean() < MIN_FOREGROUND_FRACTION:
        return None
    return np.dstack([crop, 255 * is_foreground.astype(np.uint8)])
