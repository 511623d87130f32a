"""The entry point of `python -m edge_tracker`."""

from edge_tracker.cli import main

raise SystemExit(main())
