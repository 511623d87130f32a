"""The supplied Mosquitto ACL, as `edge-tracker watch` needs it."""

import json
import subprocess

from tests.collector.support import STREAM_ID, make_health_message
from tests.support.daemon_process import build_command
from tests.support.message_factory import encode_messages
from tests.support.servers import PROCESS_EXIT_TIMEOUT_SECONDS, Mosquitto, Subscriber, write_password_file


def publish_retained(broker, username, topic, payload):
    with Subscriber(broker.port, username=username, password=username) as connection:
        connection.client.publish(topic, payload, qos=1, retain=True).wait_for_publish(PROCESS_EXIT_TIMEOUT_SECONDS)


def test_supplied_acl_lets_watch_show_delivery_gaps(tmp_path, pytestconfig):
    config_lines = [
        f"acl_file {pytestconfig.rootpath}/deploy/mosquitto/acl",
        f"password_file {write_password_file(tmp_path, pole='pole', office='office')}",
    ]
    stream = {"stream": STREAM_ID, "last_counts": 3, "first_kept_counts": 3, "last_individual": 0}
    [(health_topic, health_payload)] = encode_messages([make_health_message(streams=[stream])])
    receipt = {"streams": [{"stream": STREAM_ID, "stored": [[3, 3]]}]}

    with Mosquitto(*config_lines, anonymous=False) as broker:
        publish_retained(broker, "pole", health_topic, health_payload)
        publish_retained(broker, "office", "edge-tracker-receipts/pole", json.dumps(receipt))
        command = build_command("watch", "--broker", broker.url.replace("://", "://office:office@"), "--seconds", 0)
        result = subprocess.run(command, capture_output=True, text=True, timeout=PROCESS_EXIT_TIMEOUT_SECONDS)

    assert "2 counts messages lost" in " ".join(result.stdout.split())
