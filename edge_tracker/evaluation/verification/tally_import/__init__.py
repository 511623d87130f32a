"""Reads a manual tally from a spreadsheet. `importer.import_tally` is the entry point."""
