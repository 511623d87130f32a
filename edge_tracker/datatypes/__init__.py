"""The values that pass between pipeline stages: class ids, detections and tracks."""
