"""Complete the labels of prepared sets with DETR and a DINOv2 teacher, and cut out objects to paste. Needs a GPU."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from .augmentation.batches import BatchGenerator
from .augmentation.copy_paste import write_cutouts
from .dataset import LabeledImage, write_model_labels
from .image_store import ImageStore
from .labeling import detr, segmentation, teacher
from .labeling.merging import merge_detr_labels, merge_teacher_labels
from .recipe import WeightedDataset, add_sets_argument, list_image_settings, list_images, read_datasets


def replace_images(datasets: Sequence[WeightedDataset], images: Iterable[LabeledImage]) -> list[WeightedDataset]:
    """Return `datasets` with `images`, which are in the order of `list_images`, in place of their own."""
    remaining_images = iter(images)
    return [replace(dataset, images=list(islice(remaining_images, len(dataset.images)))) for dataset in datasets]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_sets_argument(parser)
    parser.add_argument("--out", type=Path, required=True, help="the directory for the teacher and cutouts.npz")
    parser.add_argument("--minutes", type=float, default=3.0, help="for training the teacher")
    args = parser.parse_args()
    datasets = read_datasets(args.sets, use_model_labels=False)
    images = list_images(datasets)
    settings = list_image_settings(datasets)
    store = ImageStore(images)

    detr_tables = detr.detect_with_detr(store, settings, detr.MODEL_NAME)
    generator = BatchGenerator(store, replace_images(datasets, map(merge_detr_labels, images, detr_tables)))
    network = teacher.train_teacher(generator, teacher.MODEL_NAME, 60 * args.minutes, args.out)
    teacher_tables = teacher.detect_with_teacher(network, store, settings)
    datasets = replace_images(datasets, map(merge_teacher_labels, images, detr_tables, teacher_tables))
    for dataset in datasets:
        write_model_labels(dataset.path, dataset.images)
    cutouts = segmentation.extract_cutouts(store, datasets, detr_tables, segmentation.MODEL_NAME)
    write_cutouts(args.out / "cutouts.npz", cutouts)


if __name__ == "__main__":
    main()
