"""The baseline pipeline and other open-source trackers. They run in their own interpreter; see `interpreter`."""
