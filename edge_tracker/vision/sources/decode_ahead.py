"""Decodes the frames of a recording on a second thread, while the caller runs inference on an earlier one."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from edge_tracker.vision.sources.grabbed_frame import TimedFrame


class DecodeAheadIterator:
    """Yields the same frames as `frames`. It holds no images, and decodes and converts nothing extra.

    A decoder keeps only its latest frame, so it can run ahead only over frames that the caller will not retrieve.
    """

    def __init__(self, frames: Iterator[TimedFrame]) -> None:
        self._frames = frames
        self._decoded_frames: deque[TimedFrame] = deque()
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="decoder")
        self._decoding: Future[None] | None = None

    def start_decoding(self, earliest_due_time: float) -> None:
        """Decode up to the first frame at or after `earliest_due_time`. Of these, only the last can be retrieved."""
        self._decoding = self._executor.submit(self._decode_until, earliest_due_time)

    def close(self) -> None:
        self._executor.shutdown()

    def __iter__(self) -> DecodeAheadIterator:
        return self

    def __next__(self) -> TimedFrame:
        if self._decoding:
            decoding = self._decoding
            self._decoding = None
            decoding.result()
        return self._decoded_frames.popleft() if self._decoded_frames else next(self._frames)

    def _decode_until(self, due_time: float) -> None:
        for frame in self._frames:
            self._decoded_frames.append(frame)
            if frame.time >= due_time or frame.remaining_frame_count == 0:
                return
