"""The long-running process: main loop, camera runners, health, metrics, diagnostics and system integration."""
