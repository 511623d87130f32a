"""Computes events, count bins and activities from finalized tracks. Does no I/O, reads no clock, starts no thread."""
