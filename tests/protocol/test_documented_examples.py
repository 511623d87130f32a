"""The manual's example payloads are complete: each is what its model would publish."""

import json
import re

import pytest

from edge_tracker.protocol.receipts import Receipt
from edge_tracker.protocol.schema import MESSAGE_MODELS


@pytest.mark.parametrize(("heading", "model"), [*MESSAGE_MODELS.items(), ("Receipts", Receipt)])
def test_example_has_every_field(pytestconfig, heading, model):
    page = (pytestconfig.rootpath / "docs" / "messages.md").read_text()
    example = re.search(rf"(?s)# {heading}\n.*?```json\n(.*?)```", page)[1]

    assert json.loads(model.model_validate_json(example).to_json()) == json.loads(example)
