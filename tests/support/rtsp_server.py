"""Serves the H.264 stream received on RTP_PORT at rtsp://127.0.0.1:RTSP_PORT/street, using GStreamer.

Usage: /usr/bin/python3 rtsp_server.py RTSP_PORT RTP_PORT

If the environment variable PASSWORD is not empty, clients must authenticate as `admin`.
"""

import os
import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402


def require_password(server, factory, password):
    token = GstRtspServer.RTSPToken()
    token.set_string("media.factory.role", "viewer")
    auth = GstRtspServer.RTSPAuth()
    auth.add_basic(GstRtspServer.RTSPAuth.make_basic("admin", password), token)
    server.set_auth(auth)
    permissions = "viewer, media.factory.access=true, media.factory.construct=true"
    factory.add_role_from_structure(Gst.Structure.new_from_string(permissions))


def run_server(rtsp_port, rtp_port, password):
    Gst.init(None)
    server = GstRtspServer.RTSPServer(address="127.0.0.1", service=rtsp_port)
    factory = GstRtspServer.RTSPMediaFactory(shared=True)
    factory.set_launch(
        f"( udpsrc address=127.0.0.1 port={rtp_port} buffer-size=4000000"
        " ! application/x-rtp,media=video,clock-rate=90000,encoding-name=H264 ! rtpjitterbuffer mode=none latency=20"
        " ! rtph264depay ! rtph264pay name=pay0 config-interval=-1 )"
    )
    if password:
        require_password(server, factory, password)
    server.get_mount_points().add_factory("/street", factory)
    server.attach(None)
    GLib.MainLoop().run()


if __name__ == "__main__":
    run_server(rtsp_port=sys.argv[1], rtp_port=sys.argv[2], password=os.environ["PASSWORD"])
