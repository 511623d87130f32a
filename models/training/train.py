"""Train a detector on prepared sets. Run the same command again to resume."""

from __future__ import annotations

import argparse
import math
from pathlib import Path

import torch

from . import weights
from .augmentation.batches import BatchGenerator
from .augmentation.copy_paste import read_cutouts
from .device import IS_GPU
from .image_store import ImageStore
from .large_network import LargeDetectorNetwork
from .learner import Learner, PeakRates
from .network import PyramidNetwork
from .recipe import add_sets_argument, list_images, read_datasets
from .training_loop import TrainingRun

DEFAULT_SAMPLE_COUNT = 200_000
SMALL_BATCH_SIZE = 256 if IS_GPU else 16
LARGE_BATCH_SIZE = 96 if IS_GPU else 8
PYRAMID_RATES = PeakRates(muon=0.005, adam=1.3e-3)
# A backbone learns more slowly than the pyramid, so that it keeps more of its pretraining.
SMALL_BACKBONE_RATE_FACTOR = 0.8 if IS_GPU else 0.4
LARGE_BACKBONE_RATE_FACTOR = 0.28


def create_learner(network: PyramidNetwork, rate_factor: float, *, use_bfloat16: bool) -> Learner:
    is_large = isinstance(network, LargeDetectorNetwork)
    backbone_factor = LARGE_BACKBONE_RATE_FACTOR if is_large else SMALL_BACKBONE_RATE_FACTOR

    def get_peak_rates(parameter_name: str) -> PeakRates:
        factor = rate_factor * (1 if parameter_name.startswith("levels") else backbone_factor)
        return PeakRates(PYRAMID_RATES.muon * factor, PYRAMID_RATES.adam * factor)

    batch_size = LARGE_BATCH_SIZE if is_large else SMALL_BATCH_SIZE
    learner = Learner(network, batch_size, get_peak_rates, use_bfloat16=use_bfloat16)
    if IS_GPU:
        learner.network.compile(dynamic=False)
    return learner


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_sets_argument(parser)
    parser.add_argument("--out", type=Path, required=True, help="the directory for weights.pt and the checkpoint")
    parser.add_argument("--samples", type=int, help=f"the length of the run; {DEFAULT_SAMPLE_COUNT} by default")
    parser.add_argument("--minutes", type=float, help="the length of the run in time")
    parser.add_argument("--start", type=Path, help="initial weights; by default, the small ImageNet backbone")
    parser.add_argument("--large", action="store_true", help="also train large.pt, from its ImageNet backbone")
    parser.add_argument("--cutouts", type=Path, help="objects to paste, from training.label")
    parser.add_argument("--rate", type=float, default=1.0, help="scales the learning rates; 0.3 suits fine-tuning")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--bfloat16", action="store_true", help="always on for a GPU; suits a CPU with avx512_bf16")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    datasets = read_datasets(args.sets)
    networks = {}
    if args.start:
        networks["weights"] = weights.load_network(args.start)
    else:
        networks["weights"] = weights.create_small_network(weights.download_backbone(weights.SMALL_BACKBONE_NAME))
    if args.large:
        networks["large"] = weights.create_large_network(weights.download_backbone(weights.LARGE_BACKBONE_NAME))
    learners = {
        name: create_learner(network, args.rate, use_bfloat16=args.bfloat16 or IS_GPU)
        for name, network in networks.items()
    }
    cutouts = read_cutouts(args.cutouts) if args.cutouts else None
    generator = BatchGenerator(ImageStore(list_images(datasets)), datasets, cutouts)
    TrainingRun(generator, learners, args.out).train_networks(
        max_sample_count=args.samples or (math.inf if args.minutes else DEFAULT_SAMPLE_COUNT),
        max_seconds=60 * args.minutes if args.minutes else math.inf,
    )


if __name__ == "__main__":
    main()
