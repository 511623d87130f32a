"""Download the sample clip, unless it is cached, and print its path.

The clip is vtest.avi (PETS 2009 S2.L1, University of Reading) from Debian's opencv-doc package, which is downloaded
and unpacked without being installed. Root is not required, because apt keeps its lists in a temporary directory.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

SAMPLE_CLIP_PATH = Path(__file__).resolve().parents[1] / ".demo" / "vtest.avi"
DEBIAN_PACKAGE = "opencv-doc"


def download_package(directory: Path) -> Path:
    """Download DEBIAN_PACKAGE into `directory`, and return the path of the .deb file."""
    (directory / "lists" / "partial").mkdir(parents=True)
    apt_command = [
        "apt-get",
        "-qq",
        f"-oDir::State::Lists={directory}/lists",
        f"-oDir::Cache={directory}",
        "-oAPT::Sandbox::User=",
    ]
    log_stream = sys.__stderr__  # stdout is reserved for the clip's path.
    subprocess.run([*apt_command, "update"], check=True, stdout=log_stream)
    subprocess.run([*apt_command, "download", DEBIAN_PACKAGE], check=True, stdout=log_stream, cwd=directory)
    return next(directory.glob("*.deb"))


def extract_file(package_path: Path, output_path: Path) -> None:
    """Write the package's file that has the same name as `output_path`."""
    with (
        subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package_path], stdout=subprocess.PIPE) as process,
        tarfile.open(fileobj=process.stdout, mode="r|") as archive,
    ):
        for member in archive:
            if member.isfile() and Path(member.name).name == output_path.name:
                with output_path.open("wb") as output_file:
                    shutil.copyfileobj(archive.extractfile(member), output_file)


def fetch_sample_clip() -> Path:
    """Return the path of the sample clip, after downloading it if necessary."""
    if SAMPLE_CLIP_PATH.exists():
        return SAMPLE_CLIP_PATH
    SAMPLE_CLIP_PATH.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SAMPLE_CLIP_PATH.parent) as directory_name:
        directory = Path(directory_name)
        extracted_path = directory / SAMPLE_CLIP_PATH.name
        extract_file(download_package(directory), extracted_path)
        extracted_path.replace(SAMPLE_CLIP_PATH)  # Atomic, so that an interrupted download is never cached.
    return SAMPLE_CLIP_PATH


if __name__ == "__main__":
    print(fetch_sample_clip())
