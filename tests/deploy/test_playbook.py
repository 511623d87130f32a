"""Runs the Ansible playbook on a local root, with a fake release whose `check` prints a hash of the two files."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.deploy.fakes import write_script
from tests.deploy.local_root import (
    create_bundle,
    create_root,
    enable_systemd,
    get_current_release,
    read_systemctl_actions,
    run_in_root,
)

# As in the daemon, a reload cannot change sensor_id.
RELEASE_SCRIPT = """
site_file=/etc/edge-tracker/site.yaml
hash_files() { cat "$@" | cksum | cut -d ' ' -f 1; }
status="healthy; provider cpu; config $(hash_files /etc/edge-tracker/shared.yaml $site_file)"
case "$*" in
"check --config"*) ! grep -q invalid "$3" "$5" && echo "ok configuration: config $(hash_files "$3" "$5")" ;;
run) grep sensor_id $site_file >/run/sensor-id; echo "$status" ;;
reload) grep -qf /run/sensor-id $site_file && echo "$status" || echo "$status; reload_error restart_required" ;;
esac"""
INVENTORY = {
    "sensors": {
        "hosts": {"pole": {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}},
        "vars": {
            "ansible_pipelining": True,
            "edge_tracker_bundle": "/fleet/bundle.tar.gz",
            "edge_tracker_files": ["/fleet/mqtt-password"],
        },
    }
}


@pytest.fixture
def root(tmp_path):
    root = create_root(tmp_path)
    enable_systemd(root)
    (root / "system-python").unlink()  # It would hide the interpreter of Ansible, if that is the system's.
    for name in ("fleet/sites", "tmp", "root"):
        (root / name).mkdir(parents=True)
    (root / "fleet/inventory.json").write_text(json.dumps(INVENTORY))
    (root / "fleet/shared.yaml").write_text("privacy: {level: counts}\n")
    (root / "fleet/mqtt-password").write_text("hunter2\n")
    return root


def write_bundle(root, version):
    write_script(root / "source/edge_tracker/command", f"# version {version}{RELEASE_SCRIPT}")
    system_version = Path("/usr/bin/python3").resolve().name.removeprefix("python")
    create_bundle(root, "fleet/bundle.tar.gz", python_version=system_version)


def run_playbook(root, site_config):
    """Return the exit code, and the number of tasks that changed something."""
    (root / "fleet/sites/pole.yaml").write_text(site_config)
    command = [sys.executable, "-m", "ansible", "playbook", "--diff", "-i", "/fleet/inventory.json"]
    python_directories = {sys.prefix, sys.base_prefix} - {"/usr"}
    result = run_in_root(
        root, *command, "/source/deploy/ansible/playbook.yaml", host_directories=["/dev", *python_directories]
    )
    assert "hunter2" not in result.stdout
    summary = re.search(r"changed=(\d+)", result.stdout)
    assert summary, result.stdout + result.stderr
    print(result.stdout)
    return result.returncode, int(summary[1])


def test_playbook_installs_is_idempotent_upgrades_and_rejects_invalid_files(root):
    site_config_path = root / "etc/edge-tracker/site.yaml"
    write_bundle(root, version=1)

    exit_code, _ = run_playbook(root, "sensor_id: pole\n")
    assert exit_code == 0
    assert site_config_path.read_text() == "sensor_id: pole\n"
    assert (root / "etc/edge-tracker/mqtt-password").stat().st_mode & 0o777 == 0o640
    assert read_systemctl_actions(root) == ["restart"]
    first_release = get_current_release(root)

    assert run_playbook(root, "sensor_id: pole\n") == (0, 0)

    write_bundle(root, version=2)
    exit_code, _ = run_playbook(root, "sensor_id: pole\ninvalid: 1\n")
    assert exit_code != 0
    assert get_current_release(root) != first_release
    assert site_config_path.read_text() == "sensor_id: pole\n"


@pytest.mark.parametrize(
    ("site_config", "expected_actions"),
    [("sensor_id: pole\ncounts: {}\n", ["reload"]), ("sensor_id: renamed\n", ["reload", "restart"])],
)
def test_apply_config_restarts_only_if_a_reload_is_not_enough(root, site_config, expected_actions):
    write_bundle(root, version=1)
    run_in_root(root, "/source/deploy/install.sh", "--bundle", "/fleet/bundle.tar.gz")
    site_config_path = root / "etc/edge-tracker/site.yaml"
    site_config_path.write_text("sensor_id: pole\n")
    run_in_root(root, "systemctl", "restart", "edge-tracker")
    site_config_path.write_text(site_config)
    config_hash = run_in_root(root, "edge-tracker", "reload").stdout.split("config ")[1].split(";")[0].strip()

    assert run_in_root(root, "/source/deploy/ansible/apply-config.sh", config_hash, "changed").returncode == 0
    assert read_systemctl_actions(root)[1:] == expected_actions
    assert run_in_root(root, "/source/deploy/ansible/apply-config.sh", "other-hash", "changed").returncode == 1
