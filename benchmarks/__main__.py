"""Runs the benchmarks named on the command line, or all of them, each in its own process."""

import subprocess
import sys

BENCHMARK_NAMES = [
    "baseline_comparison",
    "peer_comparison",
    "transformed_clips",
    "tradeoff",
    "class_crossings",
    "line_count_accuracy",
    "turns",
    "junctions",
    "sumo",
    "rendered_junction",
    "stabilization",
    "day_and_night",
    "attention",
    "held_out",
    "model_formats",
    "detector",
    "tracker_speed",
    "decoding",
    "decoding_ratio",
    "split_recording",
    "recount",
    "commands",
    "streams",
    "long_run_memory",
    "report_exports",
    "collector_throughput",
    "fleet_page",
    "alerts",
    "volume_alerts",
    "backlog",
    "faults",
    "reloads",
    "daily_bytes",
    "soak",
    "arm64",
]


def main():
    failed_names = []
    for name in sys.argv[1:] or BENCHMARK_NAMES:
        print(f"\n## {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode != 0:
            failed_names.append(name)
    if failed_names:
        sys.exit(f"failed: {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
