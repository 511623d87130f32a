"""Reads the `counts` messages in the standard output of `edge-tracker run`."""

import json

from edge_tracker.protocol import topics


def parse_counts_payloads(output_text):
    messages = map(json.loads, output_text.splitlines())
    return [message["payload"] for message in messages if topics.get_message_type(message["topic"]) == topics.COUNTS]


def parse_count_rows(output_text, row_type=None):
    """Return the rows of all bins; only those whose `kind` is `row_type`, if that is not None."""
    rows = [row for payload in parse_counts_payloads(output_text) for row in payload["rows"]]
    return [row for row in rows if row_type is None or row["kind"] == row_type]
