"""Runs deploy/install.sh in a temporary root directory. The `arm64` benchmark also builds a real environment."""

import re
import shutil
from pathlib import Path

import pytest

from tests.deploy.fakes import write_fake_python, write_script
from tests.deploy.local_root import (
    create_bundle,
    create_root,
    enable_systemd,
    get_current_release,
    read_systemctl_actions,
    run_in_root,
    write_release,
)

SITE_CONFIG = "sensor_id: main-and-5th\n"
UNIT_PATH = "etc/systemd/system/edge-tracker.service"
STATE_PATH = "var/lib/edge-tracker/outbox.sqlite"
CAMERA_FAILURE = "FAIL  camera north: the stream cannot be decoded"


@pytest.fixture
def root(tmp_path):
    return create_root(tmp_path)


@pytest.fixture
def running_root(root):
    """A root in which a configured release is running."""
    enable_systemd(root)
    install_service(root)
    (root / "etc/edge-tracker/site.yaml").write_text(SITE_CONFIG)
    (root / STATE_PATH).write_text("format 1\n")
    assert "Installed and running." in install_service(root)
    return root


def run_installer(root, *arguments):
    return run_in_root(root, "/source/deploy/install.sh", *arguments)


def install_service(root, *arguments):
    result = run_installer(root, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def list_releases(root):
    return list(root.glob("opt/edge-tracker/release-*"))


def test_first_install_creates_service_and_asks_for_configuration(root):
    assert "Edit shared.yaml and site.yaml" in install_service(root)

    assert (root / "etc/systemd/system/multi-user.target.wants/edge-tracker.service").is_symlink()
    assert (root / "local/bin/edge-tracker").is_symlink()
    assert (root / "etc/edge-tracker/site.yaml").stat().st_mode & 0o777 == 0o640
    assert "useradd" in (root / "account-commands").read_text()


def test_second_install_keeps_configuration_and_builds_nothing(root):
    install_service(root)
    (root / "etc/edge-tracker/site.yaml").write_text(SITE_CONFIG)

    output = install_service(root)

    assert "Building" not in output
    assert output.endswith("Installed. The service starts at the next boot.\n")
    assert (root / "etc/edge-tracker/site.yaml").read_text() == SITE_CONFIG


def test_upgrade_replaces_release(root):
    install_service(root)
    previous_release = get_current_release(root)
    (root / "source/pyproject.toml").write_text("# changed")

    install_service(root)

    assert get_current_release(root) != previous_release
    assert list_releases(root) == [get_current_release(root)]


@pytest.mark.parametrize("failing_command", ["model", "check"])
def test_failed_upgrade_keeps_previous_release(root, failing_command):
    install_service(root)
    previous_release = get_current_release(root)
    write_script(root / "source/edge_tracker/command", f'[ "$1" != {failing_command} ]')

    assert run_installer(root).returncode != 0
    assert get_current_release(root) == previous_release
    assert list_releases(root) == [previous_release]


def test_remove_keeps_configuration_and_state_and_purge_deletes_them(root):
    install_service(root)

    install_service(root, "--remove")
    assert not (root / "opt/edge-tracker").exists()
    assert (root / "etc/edge-tracker/site.yaml").exists()
    assert (root / "var/lib/edge-tracker").exists()

    install_service(root, "--purge")
    assert list(root.glob("[!s]*/**/edge-tracker*")) == []


@pytest.mark.parametrize(
    ("system_version", "arguments", "expected_version"),
    [
        ("3.99", [], "3.13"),
        ("3.11", ["--platform", "jetpack6"], "3.10"),
        ("3.11", ["--platform", "jetpack7", "--gpu-wheel", "/runtime-1.0-cp313-cp313-linux_aarch64.whl"], "3.13"),
    ],
)
def test_installer_selects_supported_python_outside_home_directories(root, system_version, arguments, expected_version):
    write_fake_python(root / "system-python", system_version)
    write_fake_python(root / "root/bin/python3.14", "3.14")
    write_fake_python(root / "local/bin/python3.13", "3.13")
    write_fake_python(root / "local/bin/python3.10", "3.10")
    (root / "runtime-1.0-cp313-cp313-linux_aarch64.whl").touch()

    install_service(root, *arguments)

    assert Path((get_current_release(root) / "python").read_text().strip()).name == f"python{expected_version}"


def test_installer_without_supported_python_names_what_to_install(root):
    write_fake_python(root / "system-python", "3.99")

    result = run_installer(root)

    assert result.returncode == 1
    assert "python3.14-venv" in result.stderr
    assert list_releases(root) == []


@pytest.mark.parametrize(("provider", "expects_advice"), [("tensorrt", False), ("cpu", True)])
def test_installer_prints_the_provider_that_ran(root, provider, expects_advice):
    write_fake_python(root / "system-python", "3.10")
    write_release(root, provider=provider)

    result = run_installer(root, "--platform", "jetpack6")

    assert f"The detector ran on the provider: {provider}\n" in result.stdout
    assert ("nvidia-jetpack" in result.stderr) == expects_advice


def test_installer_rejects_jetpack_6_0(root):
    (root / "etc/nv_tegra_release").write_text("# R36 (release), REVISION: 3.0, GCID: 1, BOARD: generic\n")
    result = run_installer(root)
    assert result.returncode == 1
    assert "JetPack 6.1 or later" in result.stderr


def test_healthy_upgrade_keeps_the_new_release_and_its_state(running_root):
    write_release(running_root, on_start=f"echo format 2 >/{STATE_PATH}")

    assert "Installed and running." in install_service(running_root)
    assert list_releases(running_root) == [get_current_release(running_root)]
    assert (running_root / STATE_PATH).read_text() == "format 2\n"
    assert [path.name for path in (running_root / "var/lib").iterdir()] == ["edge-tracker"]


def test_release_that_fails_a_live_check_is_never_started(running_root):
    previous_release = get_current_release(running_root)
    previous_actions = read_systemctl_actions(running_root)
    write_release(running_root, live_failure=CAMERA_FAILURE)

    result = run_installer(running_root)

    assert result.returncode == 1
    assert CAMERA_FAILURE in result.stdout
    assert list_releases(running_root) == [previous_release]
    assert read_systemctl_actions(running_root) == previous_actions


def test_camera_that_is_down_in_both_releases_does_not_block_an_upgrade(running_root):
    write_release(running_root, live_failure=CAMERA_FAILURE, status="unhealthy: camera north is down")
    shutil.copy(running_root / "source/edge_tracker/command", get_current_release(running_root) / "bin/edge-tracker")
    run_in_root(running_root, "systemctl", "restart", "edge-tracker")
    previous_release = get_current_release(running_root)

    install_service(running_root)

    assert get_current_release(running_root) != previous_release


@pytest.mark.parametrize(
    "release_options",
    [
        pytest.param({"on_start": "exit 1"}, id="does-not-start"),
        pytest.param({"on_start": "touch /run/crashing"}, id="restarts-repeatedly"),
        pytest.param({"status": "unhealthy: camera north is down"}, id="camera-down"),
        pytest.param({"status": "starting"}, id="no-frames"),
        pytest.param({"status": "healthy; config 1; reload_error invalid_model"}, id="runs-a-fallback"),
    ],
)
def test_unhealthy_release_is_rolled_back_with_its_unit(running_root, release_options):
    previous_release = get_current_release(running_root)
    previous_unit = (running_root / UNIT_PATH).read_text()
    write_release(running_root, **release_options)
    (running_root / "source/systemd/edge-tracker.service").write_text("# changed")

    result = run_installer(running_root)

    assert result.returncode == 1
    assert "rolled back" in result.stderr
    assert list_releases(running_root) == [previous_release] == [get_current_release(running_root)]
    assert (running_root / UNIT_PATH).read_text() == previous_unit
    assert (running_root / "run/status").read_text().startswith("healthy")


@pytest.mark.parametrize(("new_state", "expected_state"), [("format 1, more counts",) * 2, ("format 2", "format 1")])
def test_rollback_restores_the_state_only_if_the_previous_release_rejects_it(running_root, new_state, expected_state):
    write_release(running_root, status="starting", on_start=f"echo {new_state} >/{STATE_PATH}")

    assert run_installer(running_root).returncode == 1

    assert (running_root / STATE_PATH).read_text().strip() == expected_state
    assert (running_root / "var/lib/edge-tracker.rejected").exists() == (new_state != expected_state)
    assert (running_root / "run/status").read_text().startswith("healthy")


def test_bundle_installs_once_and_leaves_no_unpacked_files(root):
    create_bundle(root, "bundle.tar.gz")

    assert "Building" in install_service(root, "--bundle", "/bundle.tar.gz")
    assert "Building" not in install_service(root, "--bundle", "/bundle.tar.gz")
    assert {path.name for path in (root / "opt/edge-tracker").iterdir()} == {"current", get_current_release(root).name}


@pytest.mark.parametrize(
    ("bundle_options", "expected_message"),
    [
        ({"python_version": "3.12"}, "the bundle needs Python 3.12; install it, or build a bundle with --python 3.11"),
        ({"architecture": "riscv64"}, "the bundle is for riscv64"),
        ({"is_damaged": True}, "the bundle is damaged"),
    ],
)
def test_unusable_bundle_is_rejected(root, bundle_options, expected_message):
    create_bundle(root, "bundle.tar.gz", **bundle_options)

    result = run_installer(root, "--bundle", "/bundle.tar.gz")

    assert result.returncode == 1
    assert expected_message in result.stderr
    assert list((root / "opt/edge-tracker").iterdir()) == []


@pytest.mark.parametrize(
    ("swap_areas", "has_memory_controller", "expects_swapoff"),
    [("/var/swap file 1 0 -2\n", False, True), ("/var/swap file 1 0 -2\n", True, False), ("", False, False)],
)
def test_unit_disables_swap_only_if_the_cgroup_cannot_prohibit_it(
    root, swap_areas, has_memory_controller, expects_swapoff
):
    install_service(root)
    write_script(root / "local/bin/swapoff", "touch /swap-disabled")
    (root / "proc").mkdir()
    (root / "proc/swaps").write_text(f"Filename Type Size Used Priority\n{swap_areas}")
    if has_memory_controller:
        write_script(root / "sys/fs/cgroup/system.slice/memory.swap.max", "")
    [command] = re.findall(r"(?m)^ExecStartPre=\+(.*)", (root / UNIT_PATH).read_text())

    assert run_in_root(root, command).returncode == 0
    assert (root / "swap-disabled").exists() == expects_swapoff
