"""Shows on stderr how much of a recording has been processed, and the time remaining."""

from __future__ import annotations

import sys
import threading
import time

from tqdm import tqdm

from edge_tracker.pipeline.track_readers import ReadProgress

BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} remaining"
LINE_FORMAT = "{desc}: {percentage:.0f}%, {elapsed} elapsed, {remaining} remaining"
LINE_INTERVAL_SECONDS = 30.0


class ProgressDisplay:
    """A bar on a terminal. Otherwise, a line every LINE_INTERVAL_SECONDS."""

    def __init__(self, label: str, progress: ReadProgress, total_seconds: float) -> None:
        self._label = label
        self._progress = progress
        self._total_seconds = max(total_seconds, 1.0)
        self._start_time = time.monotonic()
        self._next_line_time = self._start_time + LINE_INTERVAL_SECONDS
        tqdm.set_lock(threading.RLock())  # The default lock is a multiprocessing one, which creates a file in /dev/shm.
        self._bar = tqdm(
            desc=label,
            total=self._total_seconds,
            initial=progress.resumed_seconds,
            bar_format=BAR_FORMAT,
            smoothing=0,
            disable=None,  # shows the bar only on a terminal
            leave=False,
        )

    def update_display(self) -> None:
        position_seconds = min(self._progress.position_seconds, self._total_seconds)
        now = time.monotonic()
        if not self._bar.disable:
            self._bar.update(position_seconds - self._bar.n)
        elif now >= self._next_line_time:
            self._next_line_time = now + LINE_INTERVAL_SECONDS
            line = tqdm.format_meter(
                position_seconds,
                self._total_seconds,
                now - self._start_time,
                prefix=self._label,
                bar_format=LINE_FORMAT,
                initial=self._progress.resumed_seconds,
            )
            print(line, file=sys.stderr)

    def close(self) -> None:
        self._bar.close()
