"""Cameras on loopback for tests and benchmarks: a real RTSP server, and an HTTP camera with injectable faults."""

import base64
import contextlib
import os
import subprocess
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2

from tests.support.servers import find_executable, find_free_port, is_port_listening, wait_until

SYSTEM_PYTHON = "/usr/bin/python3"  # has the distribution's GStreamer bindings
RTSP_SERVER_SCRIPT = Path(__file__).with_name("rtsp_server.py")
SHUTDOWN_POLL_SECONDS = 0.02


def encode_h264(input_path, output_path, size=(384, 288), fps=10, duration_seconds=20):
    """Encode a clip as an IP camera would, with no B-frames and one keyframe per second. Returns `output_path`."""
    width, height = size
    video_filter = f"setpts=N/{fps}/TB,scale={width}:{height}"
    output_options = (
        f"-t {duration_seconds} -vf {video_filter} -r {fps} -c:v libx264 -preset veryfast -crf 23 -bf 0 -g {fps} "
        "-threads 1 -x264-params repeat-headers=1"
    )
    ffmpeg = find_executable("ffmpeg", "ffmpeg")
    subprocess.run([ffmpeg, "-v", "error", "-y", "-i", input_path, *output_options.split(), output_path], check=True)
    return output_path


class RtspCamera:
    """A context manager that loops an H.264 clip at `url`. With a `password`, it accepts only the user `admin`."""

    def __init__(self, clip_path, password=""):
        self.port = find_free_port()
        self.url = f"rtsp://127.0.0.1:{self.port}/street"
        self._clip_path = clip_path
        self._password = password

    def start(self):
        """Start the server and the FFmpeg process that sends it RTP. Returns when the server accepts connections."""
        rtp_port = find_free_port()
        server_command = [SYSTEM_PYTHON, "-I", RTSP_SERVER_SCRIPT, str(self.port), str(rtp_port)]
        self._server_process = subprocess.Popen(server_command, env=os.environ | {"PASSWORD": self._password})
        sender_command = [
            find_executable("ffmpeg", "ffmpeg"),
            *("-nostdin", "-v", "fatal"),
            *("-re", "-stream_loop", "-1", "-i", self._clip_path),
            *("-c", "copy", "-f", "rtp", "-rtpflags", "skip_rtcp"),
            f"rtp://127.0.0.1:{rtp_port}?localaddr=127.0.0.1&rtcpport={rtp_port}",
        ]
        self._sender_process = subprocess.Popen(sender_command, stdout=subprocess.DEVNULL)
        wait_until(
            lambda: self._server_process.poll() is not None or is_port_listening(self.port),
            description="the RTSP server",
        )
        if self._server_process.poll() is not None:
            self.stop()
            raise RuntimeError("the RTSP server exited; it needs the GStreamer packages that scripts/test installs")

    def send_signal(self, signal_number):
        """SIGSTOP stalls the server with its connections open, and SIGCONT resumes it."""
        self._server_process.send_signal(signal_number)

    def stop(self):
        for process in (self._sender_process, self._server_process):
            process.kill()
            process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class HttpCamera(ThreadingHTTPServer):
    """A context manager that loops `images` as Motion JPEG at `url`. With a `password`, it accepts only `admin`.

    Assign `images` to change the video, or set `is_silent` to stop sending while the connections stay open.
    """

    def __init__(self, images, fps=10, password=None):
        super().__init__(("127.0.0.1", 0), _MjpegRequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/street.mjpg"
        self.images = images
        self.fps = fps
        self.is_silent = False
        self.is_closed = False
        self.request_count = 0
        self.expected_authorization = None
        if password:
            self.expected_authorization = "Basic " + base64.b64encode(f"admin:{password}".encode()).decode()
        threading.Thread(target=self.serve_forever, args=(SHUTDOWN_POLL_SECONDS,), daemon=True).start()

    def __exit__(self, *_):
        self.is_closed = True
        self.shutdown()
        self.server_close()


class _MjpegRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        camera.request_count += 1
        with contextlib.suppress(OSError):  # the client disconnected
            if camera.expected_authorization and self.headers["Authorization"] != camera.expected_authorization:
                self.send_response(HTTPStatus.UNAUTHORIZED)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.end_headers()
            else:
                self._stream_images(camera)

    def _stream_images(self, camera):
        # The headers are sent with the first image, so that a silent camera does not respond at all.
        unsent_headers = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n"
        while not camera.is_closed:
            if not camera.is_silent:
                images = camera.images  # read once, since the test's thread can replace it
                image_index = int(time.monotonic() * camera.fps) % len(images)
                self.wfile.write(unsent_headers + _encode_part(images[image_index]))
                unsent_headers = b""
            # Wake in the middle of the next frame interval, so that jitter neither skips nor repeats an image.
            interval_fraction = (time.monotonic() * camera.fps) % 1
            time.sleep((1.5 - interval_fraction) / camera.fps)

    def log_message(self, *_):
        """Disable the access log."""


def _encode_part(image):
    _, encoded_image = cv2.imencode(".jpg", image)
    jpeg = encoded_image.tobytes()
    return b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
