import subprocess

from edge_tracker.pipeline.module_command import build_module_command


def test_module_command_imports_nothing_from_the_current_directory(tmp_path):
    (tmp_path / "argparse.py").write_text("raise ImportError")

    result = subprocess.run([*build_module_command("edge_tracker"), "--version"], cwd=tmp_path, capture_output=True)

    assert result.stdout.startswith(b"edge-tracker ")
