"""Checks the installer, the daemon and the Dockerfile in a temporary arm64 Debian root, under qemu-user.

Requires root, Linux 6.7 or later, and Debian's mmdebstrap, qemu-user-static, buildah and systemd. It runs in private
namespaces, so the host is not modified. `--arch amd64` runs the same checks without emulation, ten times faster.
"""

import argparse
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cv2

from benchmarks import emulated_root
from benchmarks.count_messages import parse_count_rows
from benchmarks.data_paths import PROJECT_DIRECTORY
from benchmarks.emulated_root import run_command, run_in_root
from benchmarks.results import sum_absolute_errors
from benchmarks.video_io import read_images
from scripts.sample_clip import fetch_sample_clip
from tests.support.daemon_process import build_command
from tests.support.servers import find_free_port, wait_until

SOURCE_PATHS = [
    ".dockerignore",
    "Dockerfile.arm64",
    "LICENSE",
    "README.md",
    "deploy",
    "edge_tracker",
    "models",
    "pyproject.toml",
    "systemd",
]

INSTALL_COMMAND = "/source/deploy/install.sh"
STATE_DIRECTORY = "/var/lib/edge-tracker"
# These paths are relative to the emulated root.
UNIT_PATH = "etc/systemd/system/edge-tracker.service"
SITE_CONFIG_PATH = "etc/edge-tracker/site.yaml"
CURRENT_RELEASE_PATH = "opt/edge-tracker/current"

SENSOR_ID = "emulated"
UPGRADE_VERSION = "99.0"
MAX_EXPOSURE_PERCENT = 25  # as rated by `systemd-analyze security`
HEALTH_TIMEOUT_SECONDS = 900

CODEC_BY_CLIP_NAME = {"lossless.mkv": "FFV1", "compressed.mp4": "mp4v"}  # only the second is converted from YUV
CLIP_FRAME_COUNT = 120
CLIP_FPS = 10
CLIP_FRAME_SIZE = (768, 576)
MIN_CLIP_TOTAL_COUNT = 5
# SIMD color conversion and resizing round differently on each architecture, which can change a marginal crossing.
MAX_COUNT_DIFFERENCE = 1
LINES = {name: [[x, 0], [x, 1]] for name, x in (("west", 0.45), ("middle", 0.6), ("east", 0.75))}


@dataclass(frozen=True)
class CheckInputs:
    base_directory: Path  # a bare Debian root
    source_directory: Path
    clips_directory: Path
    host_counts_by_clip: dict[str, Counter]


class CheckReport:
    def __init__(self):
        self.has_failures = False

    def record_result(self, description, has_passed):
        print(f"{'ok    ' if has_passed else 'FAILED'} {description}", flush=True)
        if not has_passed:
            self.has_failures = True


def write_clips(clips_directory):
    clips_directory.mkdir()
    for clip_name, codec in CODEC_BY_CLIP_NAME.items():
        fourcc = cv2.VideoWriter.fourcc(*codec)
        writer = cv2.VideoWriter(str(clips_directory / clip_name), fourcc, CLIP_FPS, CLIP_FRAME_SIZE)
        for image in itertools.islice(read_images(fetch_sample_clip()), CLIP_FRAME_COUNT):
            writer.write(image)
        writer.release()


def write_site_config(path, source):
    path.write_text(json.dumps({"sensor_id": SENSOR_ID, "cameras": {"yard": {"source": str(source), "lines": LINES}}}))


def parse_counts(output_text):
    """Return the nonzero counts by line, direction and class."""
    counts = Counter()
    for row in parse_count_rows(output_text):
        if row["count"] > 0:
            counts[row.get("name"), row.get("direction"), row["class"]] += row["count"]
    return counts


def count_clips_on_host(report, source_directory, clips_directory, config_path):
    counts_by_clip = {}
    for clip_name in CODEC_BY_CLIP_NAME:
        write_site_config(config_path, clips_directory / clip_name)
        counts = parse_counts(run_command(*build_command("run", "--config", config_path), cwd=source_directory).stdout)
        description = f"{clip_name} has {counts.total()} counts in {len(counts)} rows"
        report.record_result(description, counts.total() >= MIN_CLIP_TOTAL_COUNT)
        counts_by_clip[clip_name] = counts
    return counts_by_clip


def check_counts(report, inputs, runner_name, config_path, guest_clips_directory, run_daemon):
    """Check that the counts of `run_daemon()`, which reads `config_path`, are close to those of the host."""
    for clip_name, expected in inputs.host_counts_by_clip.items():
        write_site_config(config_path, f"{guest_clips_directory}/{clip_name}")
        counts = parse_counts(run_daemon().stdout)
        differences = {key: (counts[key], expected[key]) for key in counts | expected if counts[key] != expected[key]}
        description = f"{runner_name} counts {counts.total()} in {clip_name}, and the host {expected.total()}"
        is_within_tolerance = sum_absolute_errors(counts, expected) <= MAX_COUNT_DIFFERENCE
        report.record_result(f"{description} {differences or ''}", is_within_tolerance)


def check_installation(report, root):
    first_output = run_in_root(root, INSTALL_COMMAND).stdout
    report.record_result("the first installation asks for a configuration", "Edit shared.yaml" in first_output)
    write_site_config(root / SITE_CONFIG_PATH, "/srv/clips/lossless.mkv")
    second_output = run_in_root(root, INSTALL_COMMAND).stdout
    has_passed = "Building" not in second_output and "next boot" in second_output
    report.record_result("a second installation builds nothing", has_passed)


def check_unit(report, inputs, root):
    unit_path = root / UNIT_PATH
    exec_start = re.search("ExecStart=(.*)", unit_path.read_text())[1]
    start_command = (
        f"install -d -o edge-tracker {STATE_DIRECTORY}; export STATE_DIRECTORY={STATE_DIRECTORY};"
        f" setpriv --reuid edge-tracker --regid edge-tracker --init-groups {exec_start}"
    )
    machine = run_in_root(root, "uname -m").stdout.strip()
    check_counts(
        report,
        inputs,
        runner_name=f"the unit's command on {machine}",
        config_path=root / SITE_CONFIG_PATH,
        guest_clips_directory="/srv/clips",
        run_daemon=lambda: run_in_root(root, start_command),
    )

    verify = run_command("systemd-analyze", "verify", "--recursive-errors=no", f"--root={root}", unit_path, check=False)
    report.record_result(f"systemd-analyze verify passes {verify.stderr}", verify.returncode == 0 and not verify.stderr)
    security_options = ["--offline=true", f"--threshold={MAX_EXPOSURE_PERCENT}"]
    security = run_command("systemd-analyze", "security", *security_options, unit_path, check=False)
    exposure = security.stdout.splitlines()[-1].split("service:")[-1].split()[0]
    report.record_result(f"the unit's exposure level is {exposure}", security.returncode == 0)


def check_upgrade(report, root):
    current_link = root / CURRENT_RELEASE_PATH
    original_release = current_link.readlink()
    pyproject_path = root / "source/pyproject.toml"
    pyproject_text = pyproject_path.read_text()

    pyproject_path.write_text("invalid TOML")
    has_failed = run_in_root(root, INSTALL_COMMAND, check=False).returncode != 0
    is_unchanged = current_link.readlink() == original_release
    report.record_result("a failed upgrade keeps the current release", has_failed and is_unchanged)

    pyproject_path.write_text(re.sub(r'(?m)^version = ".*"', f'version = "{UPGRADE_VERSION}"', pyproject_text))
    is_upgraded = UPGRADE_VERSION in run_in_root(root, f"{INSTALL_COMMAND}; edge-tracker --version").stdout
    release_count = len(list(current_link.parent.glob("release-*")))
    report.record_result("an upgrade replaces the release", is_upgraded and release_count == 1)


def check_removal(report, root):
    run_in_root(root, f"touch {STATE_DIRECTORY}/outbox.sqlite; {INSTALL_COMMAND} --remove")
    has_config = SENSOR_ID in (root / SITE_CONFIG_PATH).read_text()
    has_state = any((root / STATE_DIRECTORY.removeprefix("/")).iterdir())
    has_program = (root / CURRENT_RELEASE_PATH).parent.exists()
    report.record_result(
        "--remove keeps only the configuration and state", has_config and has_state and not has_program
    )

    run_in_root(root, f"{INSTALL_COMMAND} --purge; {INSTALL_COMMAND} --purge")  # twice, to check idempotence
    search_command = "find /etc /opt /usr /var -name 'edge-tracker*'; grep edge-tracker /etc/passwd /etc/group"
    remaining_entries = run_in_root(root, search_command, check=False).stdout
    report.record_result(f"--purge removes everything {remaining_entries}", not remaining_entries)


def check_installer(report, inputs, root):
    run_command("cp", "-a", inputs.base_directory, root)
    shutil.copytree(inputs.source_directory, root / "source")
    shutil.copytree(inputs.clips_directory, root / "srv/clips")
    check_installation(report, root)
    check_unit(report, inputs, root)
    check_upgrade(report, root)
    check_removal(report, root)


def build_container(buildah, inputs, architecture):
    """Build the Dockerfile on the base root, create the container `device`, and return the image's configuration."""
    os.environ.update(BUILDAH_ISOLATION="chroot", BUILDAH_FORMAT="docker")
    environment_options = [f"--env={name}={value}" for name, value in emulated_root.GUEST_ENVIRONMENT.items()]
    run_command(*buildah, "from", "--name=base", "scratch")
    run_command(*buildah, "add", "base", inputs.base_directory, "/")
    run_command(*buildah, "config", f"--arch={architecture}", *environment_options, "base")
    run_command(*buildah, "commit", "base", "localhost/base")

    image_options = ["--pull-never", f"--arch={architecture}"]
    dockerfile_path = inputs.source_directory / "Dockerfile.arm64"
    build_options = ["--build-arg=BASE=localhost/base", "-f", dockerfile_path, "-t", "sensor"]
    run_command(*buildah, "build", *image_options, *build_options, inputs.source_directory)
    run_command(*buildah, "from", *image_options, "--name=device", "localhost/sensor")
    return json.loads(run_command(*buildah, "inspect", "--type=image", "sensor").stdout)["Docker"]["config"]


def check_image(report, inputs, work_directory, architecture):
    buildah = ["buildah", "--storage-driver=vfs", f"--root={work_directory}/images", f"--runroot={work_directory}/run"]
    image_config = build_container(buildah, inputs, architecture)
    config_directory = shutil.copytree(inputs.source_directory / "deploy/config", work_directory / "config")
    shutil.copytree(inputs.clips_directory, config_directory / "clips")
    site_config_path = config_directory / "site.yaml"
    container_prefix = [
        *buildah,
        "run",
        f"--volume={config_directory}:/etc/edge-tracker:ro",
        f"--env=EDGE_TRACKER_METRICS_PORT={find_free_port()}",
        "device",
        "--",
    ]
    daemon_command = [*container_prefix, *image_config["Entrypoint"], *image_config["Cmd"]]
    health_command = [*container_prefix, *image_config["Healthcheck"]["Test"][1:]]  # the first element is "CMD"

    user_id, size_mb = run_command(*container_prefix, "sh", "-c", "id -u; du -sm /opt | cut -f1").stdout.split()
    report.record_result(f"the image builds, runs as user {user_id}, and has {size_mb} MB in /opt", user_id != "0")
    check_counts(report, inputs, "the image", site_config_path, "clips", lambda: run_command(*daemon_command))

    def is_healthy():
        # The test's camera does not exist, which fails /healthz, so ask only whether the main loop runs.
        liveness_command = [str(argument).replace("/healthz", "/livez") for argument in health_command]
        return run_command(*liveness_command, check=False).returncode == 0

    report.record_result("the health check fails without the daemon", not is_healthy())
    write_site_config(site_config_path, f"rtsp://127.0.0.1:{find_free_port()}/missing")
    with subprocess.Popen(daemon_command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as daemon:
        try:
            has_passed = wait_until(is_healthy, HEALTH_TIMEOUT_SECONDS, "a successful health check")
            report.record_result("the health check passes with the daemon", has_passed)
        finally:
            daemon.terminate()


def run_checks(report, work_directory, args):
    work_directory.chmod(0o755)
    source_directory = work_directory / "source"
    source_directory.mkdir()
    run_command("cp", "-a", *SOURCE_PATHS, source_directory, cwd=PROJECT_DIRECTORY)
    clips_directory = work_directory / "clips"
    write_clips(clips_directory)
    host_counts_by_clip = count_clips_on_host(report, source_directory, clips_directory, work_directory / "site.yaml")
    base_directory = (args.base or work_directory / "base").absolute()
    emulated_root.prepare_base_root(base_directory, args.arch)

    inputs = CheckInputs(base_directory, source_directory, clips_directory, host_counts_by_clip)
    if args.only != "image":
        check_installer(report, inputs, root=work_directory / "root")
    if args.only != "installer":
        check_image(report, inputs, work_directory, args.arch)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", choices=("arm64", "amd64"), default="arm64")
    parser.add_argument("--base", type=Path, help="a directory in which to keep the bare Debian root between runs")
    parser.add_argument("--only", choices=("installer", "image"))
    args = parser.parse_args()
    if not emulated_root.is_in_namespaces():
        fetch_sample_clip()
        sys.exit(emulated_root.rerun_in_namespaces(__spec__.name))

    report = CheckReport()
    with tempfile.TemporaryDirectory() as work_directory:
        run_checks(report, Path(work_directory), args)
    sys.exit(1 if report.has_failures else 0)


if __name__ == "__main__":
    main()
