"""Compares the HOTA of each solver with that of the best peer tracker, on the recorded detections of fixed cameras."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.data_paths import MOT_DIRECTORY
from benchmarks.process_cost import get_child_cpu_seconds, measure_command
from benchmarks.scoring.mot_scores import score_set
from benchmarks.scoring.sequences import list_fixed_camera_sequences
from tests.support.daemon_process import write_config

SOLVERS_AND_DELAY_SECONDS = (("flow", 5), ("flow", 0), ("hierarchical", 5), ("mht", 5))


def measure_hota(set_directory, target_fps, config_path):
    with tempfile.TemporaryDirectory() as results_directory:
        for sequence in list_fixed_camera_sequences(set_directory):
            tracks_path = Path(results_directory, sequence.result_filename)
            options = ["--every", sequence.compute_frame_stride(target_fps), "--config", config_path]
            measure_command("track", sequence.directory, "--mot", tracks_path, *options)
        return score_set(set_directory, Path(results_directory), target_fps)["HOTA"]


def print_margins(best_by_set, config_path):
    margins = []
    for set_name, best_by_fps in best_by_set.items():
        for fps_text, (best_hota, peer_name) in best_by_fps.items():
            target_fps = float(fps_text)
            hota = measure_hota(MOT_DIRECTORY / set_name, target_fps, config_path)
            margins.append(hota - best_hota)
            label = f"{set_name:18} {target_fps or 'full':>4} fps"
            print(f"{label}  {hota:5.1f}  best {best_hota:5.1f} ({peer_name})  {margins[-1]:+.1f}", flush=True)
    print(f"margin over the best peer: mean {statistics.mean(margins):+.1f}, worst {min(margins):+.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--best", type=Path, default=MOT_DIRECTORY / "best-peers.json", help="the output of peers.best_scores"
    )
    best_by_set = json.loads(parser.parse_args().best.read_text())
    with tempfile.TemporaryDirectory() as work_directory:
        for solver, delay_seconds in SOLVERS_AND_DELAY_SECONDS:
            print(f"\n{solver}, delay {delay_seconds} s", flush=True)
            config_path = write_config(work_directory, tracking={"solver": solver, "delay": delay_seconds})
            start_cpu_seconds = get_child_cpu_seconds()
            print_margins(best_by_set, config_path)
            print(f"CPU, including start-up: {get_child_cpu_seconds() - start_cpu_seconds:.0f} s")


if __name__ == "__main__":
    main()
