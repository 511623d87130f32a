import subprocess
import sys

from tests.support.message_factory import make_counts_message, make_line_row, publish_messages
from tests.support.servers import wait_until


def test_example_subscriber_prints_line_counts(broker, pytestconfig, tmp_path):
    publish_messages(broker.port, [make_counts_message(rows=[make_line_row(12)])], retain=True)
    command = [sys.executable, pytestconfig.rootpath / "examples" / "subscriber.py", "127.0.0.1", str(broker.port)]
    output_path = tmp_path / "stdout"

    with output_path.open("w") as output_file, subprocess.Popen(command, stdout=output_file) as process:
        try:
            wait_until(lambda: "\n" in output_path.read_text(), description="the first line of output")
        finally:
            process.kill()

    assert output_path.read_text().endswith("kerb forward car 12\n")
