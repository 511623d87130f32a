"""The report's output files, one module per format."""
