"""Detects camera faults from the image: a frozen or blank stream, and a shifted view."""
