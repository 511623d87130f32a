"""Creates a temporary Debian root file system, and runs commands in it under qemu-user, in private namespaces."""

import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

DEBIAN_RELEASE = "bookworm"
GUEST_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "QEMU_CPU": "cortex-a76",  # as in a Raspberry Pi 5
}
# Unless qemu finds a cpuinfo under its own prefix, it exposes the host's, which crashes ONNX Runtime.
CPUINFO_TEMPLATE = (
    "processor\t: {}\n"
    "Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp\n"
    "CPU implementer\t: 0x41\n"
    "CPU architecture: 8\n"
    "CPU variant\t: 0x4\n"
    "CPU part\t: 0xd0b\n"
    "CPU revision\t: 1\n\n"
)
NAMESPACE_MARKER_VARIABLE = "IN_NAMESPACES"
IDENTITY_ID_MAP = "0 0 65536"
MAX_ERROR_OUTPUT_CHARACTERS = 3000


def run_command(*arguments, check=True, **options):
    """Run a command and capture its output. If `check` is True and it fails, exit with the end of that output."""
    command = [str(argument) for argument in arguments]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if check and result.returncode != 0:
        output = result.stdout[-MAX_ERROR_OUTPUT_CHARACTERS:] + result.stderr[-MAX_ERROR_OUTPUT_CHARACTERS:]
        sys.exit(f"{' '.join(command)}: exit status {result.returncode}\n{output}")
    return result


def run_in_root(root_directory, shell_command, check=True):
    """Run `shell_command` in a chroot. Its mounts end with it, so deleting the root cannot reach the host's /dev."""
    script = 'for name in dev proc sys; do mount --rbind /$name "$0/$name"; done; exec chroot "$0" sh -ec "$1"'
    command = ["unshare", "--mount", "sh", "-ec", script, root_directory, shell_command]
    return run_command(*command, check=check, env=GUEST_ENVIRONMENT)


def is_in_namespaces():
    return NAMESPACE_MARKER_VARIABLE in os.environ


def rerun_in_namespaces(module_name):
    """Run the module with the current arguments in new user and mount namespaces, and return its exit status.

    A user namespace has its own binfmt_misc table. Only a process outside it may map more than one user into it.
    """
    # The child signals on stderr that the namespaces exist, and waits on stdin until its ids are mapped.
    script = 'echo >&2; read _; exec "$@" 2>&1'
    module_command = [sys.executable, "-m", module_name, *sys.argv[1:]]
    child = subprocess.Popen(
        ["unshare", "--user", "--mount", "sh", "-c", script, "-", *module_command],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {NAMESPACE_MARKER_VARIABLE: "1"},
    )
    child.stderr.readline()
    for map_name in ("uid_map", "gid_map"):
        Path(f"/proc/{child.pid}/{map_name}").write_text(IDENTITY_ID_MAP)
    child.communicate(b"\n")
    return child.returncode


def prepare_base_root(base_directory, architecture):
    """Register the emulator, and bootstrap Debian in `base_directory` unless that exists."""
    run_command("mount", "-t", "binfmt_misc", "none", "/proc/sys/fs/binfmt_misc")
    Path("/proc/sys/fs/binfmt_misc/register").write_text(Path("/usr/lib/binfmt.d/qemu-aarch64.conf").read_text())
    if not base_directory.exists():
        options = ["--mode=unshare", "--skip=check/qemu", "--variant=apt", f"--arch={architecture}"]
        run_command("mmdebstrap", *options, DEBIAN_RELEASE, base_directory, env=os.environ | GUEST_ENVIRONMENT)

    cpuinfo_path = base_directory / "etc/qemu-binfmt/aarch64/proc/cpuinfo"
    cpuinfo_path.parent.mkdir(parents=True, exist_ok=True)
    cpuinfo_path.write_text("".join(CPUINFO_TEMPLATE.format(index) for index in range(os.cpu_count())))

    # Make pip trust the same certificate authorities as the host.
    shutil.copy(ssl.get_default_verify_paths().cafile, base_directory / "etc/host.pem")
    (base_directory / "etc/pip.conf").write_text("[global]\ncert = /etc/host.pem\ntimeout = 120\n")
