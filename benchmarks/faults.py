"""Checks that counts arrive exactly once despite faults.

It kills the daemon 200 times at random times among broker, network, camera, clock and disk faults. Then a stock broker
between the daemon and a collector overflows, restarts without persistence, and runs without a collector.
"""

import argparse
import dataclasses
import functools
import tempfile

from benchmarks.results import print_results
from benchmarks.sample_stream import encode_sample_stream
from tests.support.broker_faults import BROKER_FAULT_NAMES, run_live_scenario, run_recording_scenario
from tests.support.fault_injection import run_fault_scenario

KILLS_PER_FAULT = 5


def print_scenario(title, run_scenario):
    print(f"\n{title}", flush=True)
    with tempfile.TemporaryDirectory() as work_directory:
        print_results(dataclasses.asdict(run_scenario(work_directory)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--bins", type=int, default=5000, help="of the recording that a stock broker discards")
    parser.add_argument("--restarts", type=int, default=20, help="of a stock broker under a live sensor")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as clip_directory:
        live_options = {"clip": encode_sample_stream(clip_directory), "seed": args.seed}
        scenarios = {
            "kills": functools.partial(
                run_fault_scenario, kill_count=args.kills, fault_interval=KILLS_PER_FAULT, **live_options
            ),
            "live sensor, restart without persistence": functools.partial(
                run_live_scenario, restart_count=args.restarts, **live_options
            ),
        }
        for fault_name in BROKER_FAULT_NAMES:
            scenarios[f"recording, {fault_name}"] = functools.partial(
                run_recording_scenario, fault_name=fault_name, bin_count=args.bins
            )
        for title, run_scenario in scenarios.items():
            print_scenario(title, run_scenario)


if __name__ == "__main__":
    main()
