"""Labeling, training, export and evaluation of the bundled detectors. models/README.md has the commands."""
