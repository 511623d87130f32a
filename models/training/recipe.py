"""How each set is prepared, labeled and sampled. recipe.json has the settings of the bundled models' sets."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from .dataset import LabeledImage, get_training_count, read_set


@dataclass(frozen=True)
class SetSettings:
    share: float = 1.0  # of the samples, relative to the other sets
    max_side_pixels: int = 1920
    max_object_pixels: int = 150  # images are downscaled until their smaller objects have this size
    max_image_count: int | None = None
    original_aspect_ratio: float | None = None  # of images that were stretched to a square
    teacher_scale: float = 0.8  # the largest scale at which the teacher labels the images
    is_top_down: bool = False  # may be rotated by right angles
    is_thermal: bool = False
    is_pole_view: bool = False  # its cutouts are pasted more often


@dataclass(frozen=True)
class WeightedDataset:
    path: Path
    settings: SetSettings
    images: list[LabeledImage]


def get_set_settings(set_name: str) -> SetSettings:
    """Return the settings in recipe.json, or the defaults for a set that it does not list."""
    recipe = json.loads(Path(__file__).with_name("recipe.json").read_text())
    return SetSettings(**recipe.get(set_name, {}))


def add_sets_argument(parser: argparse.ArgumentParser, nargs: str = "+") -> None:
    parser.add_argument(
        "sets",
        nargs=nargs,
        metavar="SET[:SHARE[:top-down]]",
        help="a prepared set and its share of the samples, or a directory of prepared sets",
    )


def read_datasets(arguments: Iterable[str], *, use_model_labels: bool = True) -> list[WeightedDataset]:
    """Read the sets that `add_sets_argument` names, with their held-out images."""
    datasets = []
    for argument in arguments:
        path_text, *options = argument.split(":")
        path = Path(path_text)
        is_set = path.with_suffix(".images").exists()
        set_paths = [path] if is_set else sorted(path.glob("*.images")) or [path]
        for set_path in set_paths:
            settings = get_set_settings(set_path.stem)
            if options:
                settings = replace(
                    settings, share=float(options[0]), is_top_down=settings.is_top_down or "top-down" in options
                )
            images = read_set(set_path, use_model_labels=use_model_labels)
            datasets.append(WeightedDataset(set_path, settings, images))
    return datasets


def list_images(datasets: Iterable[WeightedDataset]) -> list[LabeledImage]:
    return [image for dataset in datasets for image in dataset.images]


def list_image_settings(datasets: Iterable[WeightedDataset]) -> list[SetSettings]:
    """Return the settings of each image of `list_images`."""
    return [dataset.settings for dataset in datasets for _ in dataset.images]


def list_training_flags(datasets: Iterable[WeightedDataset]) -> list[bool]:
    """Return whether each image of `list_images` may be trained on."""
    return [
        index < get_training_count(len(dataset.images)) for dataset in datasets for index in range(len(dataset.images))
    ]
