"""Loopback HTTP servers that send recorded video as if it were live: HLS, and a continuous MPEG-TS stream."""

import contextlib
import math
import ssl
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.cameras import SHUTDOWN_POLL_SECONDS
from tests.support.videos import run_ffmpeg

PLAYLIST_SEGMENT_COUNT = 5


class StreamServer(ThreadingHTTPServer):
    """A context manager that answers each request with `chunks`, one every `interval_seconds`.

    `certificate` is the paths of a certificate and its key, for HTTPS.
    """

    def __init__(self, chunks=(), interval_seconds=0, name="stream.ts", certificate=None):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}/{name}"
        self.chunks = chunks
        self.interval_seconds = interval_seconds
        self.is_closed = threading.Event()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), daemon=True).start()

    def get_chunks(self, path):
        """Return None if `path` is not found."""
        return self.chunks

    def __exit__(self, *_):
        self.is_closed.set()
        self.shutdown()
        self.server_close()


class HlsCamera(StreamServer):
    """Publishes the segments of a video in real time. `initial_segment_count` of them exist from the start.

    The video must have a key frame every `segment_seconds`. Set `is_ended` to end the playlist.
    """

    def __init__(self, video_path, segment_seconds, initial_segment_count=3, certificate=None):
        pattern = video_path.with_name("segment%03d.ts")
        run_ffmpeg("-i", video_path, "-c", "copy", "-f", "segment", "-segment_time", segment_seconds, pattern)
        self.is_ended = False
        self._segment_paths = sorted(video_path.parent.glob("segment*.ts"))
        self._segment_seconds = segment_seconds
        self._start_time = time.monotonic() - initial_segment_count * segment_seconds
        super().__init__(name="live.m3u8", certificate=certificate)

    def get_chunks(self, path):
        available_count = int((time.monotonic() - self._start_time) / self._segment_seconds)
        segment_paths = self._segment_paths[:available_count]
        if path != "/live.m3u8":
            return [segment.read_bytes() for segment in segment_paths if path == f"/{segment.name}"] or None
        first_index = max(len(segment_paths) - PLAYLIST_SEGMENT_COUNT, 0)
        lines = [
            "#EXTM3U",
            f"#EXT-X-TARGETDURATION:{math.ceil(self._segment_seconds)}",
            f"#EXT-X-MEDIA-SEQUENCE:{first_index}",
            *(f"#EXTINF:{self._segment_seconds},\n{segment.name}" for segment in segment_paths[first_index:]),
            "#EXT-X-ENDLIST\n" if self.is_ended else "",
        ]
        return ["\n".join(lines).encode()]


class _RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        chunks = self.server.get_chunks(self.path)
        with contextlib.suppress(OSError):  # the client disconnected
            self.send_response(HTTPStatus.NOT_FOUND if chunks is None else HTTPStatus.OK)
            if chunks and len(chunks) == 1:
                self.send_header("Content-Length", len(chunks[0]))
            self.end_headers()
            for chunk in chunks or ():
                self.wfile.write(chunk)
                if self.server.is_closed.wait(self.server.interval_seconds):
                    return

    def log_message(self, *_):
        """Disable the access log."""
