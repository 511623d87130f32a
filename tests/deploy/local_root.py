"""A temporary root directory, entered through user and mount namespaces, for the installer and the playbook.

The environment's build is a fake, because it downloads packages. So is systemctl, because systemd cannot run here.
"""

import hashlib
import shutil
import subprocess
import tarfile
from pathlib import Path

from tests.deploy.fakes import write_fake_python, write_script

PROJECT_DIRECTORY = Path(__file__).parents[2]
UNSHARE_COMMAND = ["unshare", "--map-root-user", "--mount"]
COMMAND_TIMEOUT_SECONDS = 200
HEALTHY_STATUS = "healthy; provider cpu; config 1"

# The host's /usr is read-only, and /usr/bin/python3 is replaced by the test's. The mounts end with the namespace.
CHROOT_SCRIPT = """
root=$1
shift
mount --rbind /usr "$root/usr"
mount -o remount,bind,ro "$root/usr"
mount --bind "$root/local" "$root/usr/local"
[ ! -e "$root/system-python" ] || mount --bind "$root/system-python" "$root$(readlink -f /usr/bin/python3)"
mount --bind /dev/null "$root/dev/null"
exec chroot "$root" "$@"
"""
FAKE_MAKE_VENV_SCRIPT = """
mkdir -p "$1/bin"
cp "$(dirname "$0")/../edge_tracker/command" "$1/bin/edge-tracker"
echo "$PYTHON" >"$1/python"
"""
# The service's status is the output of the release's `run` or `reload` command. With /run/crashing, its PID changes.
FAKE_SYSTEMCTL_SCRIPT = """
executable=/opt/edge-tracker/current/bin/edge-tracker
case $1 in
start | restart | reload | stop) echo "$1" >>/systemctl-actions ;;
esac
case "$*" in
"start "*) [ -e /run/status ] || $executable run >/run/status ;;
"restart "*) $executable run >/run/status || { rm /run/status; exit 1; } ;;
"reload "*) $executable reload >/run/status ;;
"stop "*) rm -f /run/status /run/crashing ;;
"is-active "*) [ -e /run/status ] ;;
*ActiveState) [ -e /run/status ] && echo active || echo inactive ;;
*MainPID) [ -e /run/crashing ] && echo $$ || echo 1 ;;
*StatusText) cat /run/status 2>/dev/null || true ;;
esac
"""


def create_root(root):
    """Fill the directory `root`, with the checkout in /source and a system Python of 3.11, and return it."""
    assert subprocess.run([*UNSHARE_COMMAND, "true"]).returncode == 0, "needs user namespaces: see CONTRIBUTING.md"
    for name in ("usr", "local/bin", "dev", "etc/ssl/certs", "var/lib/edge-tracker", "source/models"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for name in ("dev/null", "etc/ssl/certs/ca-certificates.crt", "source/models/street.onnx", "source/pyproject.toml"):
        (root / name).touch()
    for name in ("deploy", "systemd"):
        shutil.copytree(PROJECT_DIRECTORY / name, root / "source" / name)
    write_script(root / "source/deploy/make-venv.sh", FAKE_MAKE_VENV_SCRIPT)
    write_release(root, on_start="! grep -qs 'format 2' /var/lib/edge-tracker/outbox.sqlite || exit 1")
    write_fake_python(root / "system-python", "3.11")
    for tool in ("apt-get", "uv"):  # Nothing may be downloaded.
        write_script(root / "local/bin" / tool, '[ "$1" = --version ]')
    for tool in ("groupadd", "groupdel", "useradd", "userdel"):
        write_script(root / "local/bin" / tool, f"echo {tool} >>/account-commands")
    (root / "etc/group").write_text("edge-tracker:x:0:\n")  # The namespace maps only the id 0.
    return root


def enable_systemd(root):
    (root / "run/systemd/system").mkdir(parents=True)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\nedge-tracker:x:0:0::/:/bin/false\n")
    write_script(root / "local/bin/systemctl", FAKE_SYSTEMCTL_SCRIPT)
    write_script(root / "local/bin/runuser", 'shift 3; exec "$@"')
    write_script(root / "local/bin/sleep", "true")


def write_release(root, *, provider="cpu", live_failure=None, on_start="true", status=HEALTHY_STATUS):
    """Replace the checkout's edge-tracker command, which makes the checkout a new release."""
    live_check = f"echo '{live_failure}'; exit 1" if live_failure else "echo 'ok    camera north: 384x288'"
    body = f"""case "$*" in
"model info"*) echo 'provider   {provider}' ;;
"check --live"*) {live_check} ;;
run) {on_start}; echo '{status}' ;;
esac"""
    write_script(root / "source/edge_tracker/command", body)
    with (root / "source/pyproject.toml").open("a") as file:
        file.write("# another version\n")


def create_bundle(root, filename, *, python_version="3.11", architecture=None, is_damaged=False):
    """Archive the root's checkout in the layout of deploy/make-bundle.sh."""
    directory = root / "bundle"
    shutil.copytree(root / "source", directory)
    architecture = architecture or subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    (directory / "bundle.txt").write_text(f"cpu {python_version} {architecture}\n")
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    lines = [f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(directory)}\n" for path in paths]
    (directory / "SHA256SUMS").write_text("".join(lines))
    if is_damaged:
        (directory / "edge_tracker/command").write_text("")
    with tarfile.open(root / filename, "w:gz") as archive:
        archive.add(directory, "edge-tracker")
    shutil.rmtree(directory)


def run_in_root(root, *command, host_directories=()):
    """Run `command` as root. Each of `host_directories` is mounted at its own path."""
    mount_commands = [f'mkdir -p "$root{path}"; mount --rbind "{path}" "$root{path}"' for path in host_directories]
    script = CHROOT_SCRIPT.replace("exec chroot", "\n".join([*mount_commands, "exec chroot"]))
    return subprocess.run(
        [*UNSHARE_COMMAND, "sh", "-ec", script, "sh", root, *command],
        env={"PATH": "/root/bin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME": "/root", "LC_ALL": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=COMMAND_TIMEOUT_SECONDS,
    )


def get_current_release(root):
    return root / (root / "opt/edge-tracker/current").readlink().relative_to("/")


def read_systemctl_actions(root):
    return (root / "systemctl-actions").read_text().split()
