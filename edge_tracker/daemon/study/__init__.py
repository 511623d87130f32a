"""Runs the cameras whose source is a recording or a track file."""
