"""Print the line counts of each bin as it arrives: python subscriber.py HOST PORT"""

import json
import sys

from paho.mqtt import subscribe


def print_line_counts(client, userdata, message):
    counts = json.loads(message.payload)
    line_rows = [row for row in counts["rows"] if row["kind"] == "line"]
    for row in line_rows:
        print(counts["sensor"], counts["start"], row["name"], row["direction"], row["class"], row["count"], flush=True)


hostname = sys.argv[1]
port = int(sys.argv[2])
subscribe.callback(print_line_counts, "edge-tracker/+/+/counts", qos=1, hostname=hostname, port=port)
