"""The reference recordings. After an intended change of results, regenerate their messages and review the diff:

python -m tests.compatibility.references [NAME...]
"""

import argparse
import json
import tempfile
from pathlib import Path

from scripts.sample_clip import fetch_sample_clip
from tests.compatibility.commands import PROJECT_DIRECTORY, parse_json_lines, run_command
from tests.compatibility.scenarios import INTERSECTION_CAMERA, RECORDING_START, write_intersection_sequence
from tests.support.daemon_process import write_config

REFERENCE_DIRECTORY = Path(__file__).with_name("reference_messages")
LIVE_MESSAGE_STRIDE = 20  # There is a live message for every frame. A sample keeps the file reviewable.


def prepare_intersection(directory):
    """Return the `run` arguments for recorded detections. They bypass the detector and the inference scheduler."""
    privacy = {"level": "live", "min_path_users": 0}  # Most paths would otherwise be empty in so short a recording.
    config_path = write_config(
        directory, cameras={"mast": INTERSECTION_CAMERA}, counts={"bin_seconds": 60}, privacy=privacy
    )
    return [write_intersection_sequence(directory / "sequence"), "--config", config_path]


def prepare_sample_clip(directory):
    """Return the `run` arguments for real video. Its messages also depend on the bundled model and the scheduler."""
    return [fetch_sample_clip(), "--config", PROJECT_DIRECTORY / "configs" / "sample-clip.yaml"]


RECORDINGS = {"intersection": prepare_intersection, "sample_clip": prepare_sample_clip}


def normalize_messages(messages):
    """Remove what differs between runs: health messages, ids and run times. Random track ids become numbers."""
    normalized_messages = []
    track_numbers = {}
    live_message_count = 0
    for message in messages:
        if message["topic"].endswith("/health"):
            continue
        if message["topic"].endswith("/live"):
            live_message_count += 1
            if live_message_count % LIVE_MESSAGE_STRIDE != 0:
                continue
            for position in message["payload"]["positions"]:
                position["track"] = track_numbers.setdefault(position["track"], len(track_numbers))
        payload = message["payload"]
        del payload["id"]
        payload.pop("run_id", None)
        if payload.get("run"):
            del payload["run"]["id"]
            del payload["run"]["began"]
        normalized_messages.append(message)
    return normalized_messages


def remove_added_fields(value, reference):
    """Return `value` without the object keys that `reference` lacks, at any depth. Lists keep their length."""
    if isinstance(value, dict) and isinstance(reference, dict):
        return {key: remove_added_fields(item, reference[key]) for key, item in value.items() if key in reference}
    if isinstance(value, list) and isinstance(reference, list):
        return [*map(remove_added_fields, value, reference), *value[len(reference) :]]
    return value


def run_recording(name, directory, checkout=PROJECT_DIRECTORY):
    """Return the normalized messages of the recording `name`. `directory` receives its input files."""
    arguments = RECORDINGS[name](directory)
    output = run_command("run", *arguments, "--start", RECORDING_START, checkout=checkout)
    return normalize_messages(parse_json_lines(output))


def get_reference_path(name):
    return REFERENCE_DIRECTORY / f"{name}.jsonl"


def update_references():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{' or '.join(RECORDINGS)}; default: all")
    parser.add_argument("--checkout", type=Path, default=PROJECT_DIRECTORY, help="the checkout whose code is run")
    args = parser.parse_args()
    unknown_names = set(args.names) - set(RECORDINGS)
    if unknown_names:
        parser.error(f"NAME must be {' or '.join(RECORDINGS)}, got {', '.join(sorted(unknown_names))}")

    for name in args.names or RECORDINGS:
        with tempfile.TemporaryDirectory() as directory:
            messages = run_recording(name, Path(directory), args.checkout)
        get_reference_path(name).write_text("".join(json.dumps(message) + "\n" for message in messages))
        print(f"Wrote {len(messages)} messages to {get_reference_path(name)}")


if __name__ == "__main__":
    update_references()
