"""Computes the model card's AP50 of the bundled detector, its float weights and YOLOX-Nano on held-out images."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.data_paths import YOLOX_NANO_PATH, add_sets_argument
from edge_tracker.vision.detection.detector import BUNDLED_MODEL_PATH


def run_training_module(module_name, *arguments):
    subprocess.run([sys.executable, "-m", f"models.training.{module_name}", *arguments], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_sets_argument(parser)
    sets_directory = parser.parse_args().sets_directory
    with tempfile.TemporaryDirectory() as work_directory:
        float_model_path = Path(work_directory, "float.onnx")
        run_training_module("export", "models/street.pt", float_model_path)
        model_paths = [BUNDLED_MODEL_PATH, float_model_path, YOLOX_NANO_PATH]
        run_training_module("evaluate", sets_directory, "--models", *model_paths)


if __name__ == "__main__":
    main()
