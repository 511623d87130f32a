"""Compares a recording's automatic counts with manual tallies. All times are seconds from the recording's start."""
