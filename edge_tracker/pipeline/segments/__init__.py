"""Tracks a long recording in overlapping segments, in worker processes, and stitches them together."""
