"""Registers a camera's frames to its reference view, the view on which its lines, zones and masks were drawn.

A transform is a (3, 3) homography from reference pixels to frame pixels. Points are (n, 2) arrays of x and y in pixels.
"""
