"""Geometry on arrays: bounding boxes, polygons and the ground plane."""
