"""Write docs/messages.schema.json from the message models."""

import json
from pathlib import Path

from edge_tracker.protocol.schema import build_json_schema

SCHEMA_PATH = Path(__file__).resolve().parents[1] / "docs" / "messages.schema.json"

if __name__ == "__main__":
    SCHEMA_PATH.write_text(json.dumps(build_json_schema(), indent=1) + "\n")
