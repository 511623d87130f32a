"""Schedules inference: when the detector runs, on which regions of interest (ROIs), and at what scale."""
