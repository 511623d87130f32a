from typing import get_args

import pytest

from edge_tracker.pipeline.camera_state import CameraEvent, CameraState, get_next_state
from edge_tracker.protocol.schema import CameraHealth


def test_camera_states_match_the_health_schema():
    schema_values = get_args(CameraHealth.model_fields["state"].annotation)
    assert {state.value for state in CameraState} == set(schema_values)


@pytest.mark.parametrize("state", [CameraState.STARTING, CameraState.DOWN, CameraState.FROZEN, CameraState.BLANK])
def test_only_an_inference_pass_leads_to_ok(state):
    events_to_ok = [event for event in CameraEvent if get_next_state(state, event) is CameraState.OK]
    assert events_to_ok == [CameraEvent.INFERENCE_COMPLETED]


@pytest.mark.parametrize("event", CameraEvent)
def test_ended_state_rejects_every_event(event):
    with pytest.raises(ValueError, match=event.name):
        get_next_state(CameraState.ENDED, event)
