"""Combines the mosaics, copy-paste and the degradations into training batches."""

from __future__ import annotations

from collections.abc import Sequence

from ..image_store import ImageStore
from ..recipe import WeightedDataset
from . import degradation
from .copy_paste import CopyPasteAugmenter, Cutouts
from .mosaic import Batch, MosaicSampler

MIN_BATCH_SIZE = 8  # every slice below selects at least one sample

# Each step applies to every n-th sample, which keeps the shapes static. The steps overlap, because the strides differ.
COPY_PASTE_SAMPLES = slice(1, None, 4)
NIGHT_SAMPLES = slice(7, None, 19)
DEGRADATION_SAMPLES = (
    (degradation.add_poles, slice(2, None, 7)),
    (degradation.add_glare, slice(4, None, 10)),
    (degradation.add_rain, slice(6, None, 29)),
    (degradation.add_blur, slice(0, None, 5)),
    (degradation.add_noise, slice(3, None, 9)),
    (degradation.add_block_artifacts, slice(1, None, 11)),
    (degradation.add_enlarged_block_artifacts, slice(5, None, 13)),
)


class BatchGenerator:
    def __init__(self, store: ImageStore, datasets: Sequence[WeightedDataset], cutouts: Cutouts | None = None) -> None:
        self._mosaic_sampler = MosaicSampler(store, datasets)
        self._augmenter = CopyPasteAugmenter(cutouts) if cutouts else None

    def generate_batch(self, sample_count: int) -> Batch:
        batch = self._mosaic_sampler.sample_batch(max(sample_count, MIN_BATCH_SIZE))
        if self._augmenter:
            self._augmenter.paste_objects(batch.slice_samples(COPY_PASTE_SAMPLES))
        degradation.add_night_lights(batch.images[NIGHT_SAMPLES], batch.labels[NIGHT_SAMPLES])
        for degrade_images, samples in DEGRADATION_SAMPLES:
            degrade_images(batch.images[samples])
        batch.images.clamp_(0, 255)
        return batch.slice_samples(slice(sample_count))
