"""Completes the labels of the prepared sets with larger models, and segments objects for copy-paste augmentation."""
