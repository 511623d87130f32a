"""The review page: playback of a recording with its counts, and their verification by a manual tally."""
