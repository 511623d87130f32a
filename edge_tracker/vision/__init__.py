"""The only package that handles pixels: frame sources, image monitoring, inference scheduling and detection."""

import os

# These are set here because they must be set before any module of this package loads OpenCV or ONNX Runtime.

# ONNX Runtime sends telemetry to Microsoft unless it is disabled.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# FFmpeg and OpenCV write their log messages, which include camera passwords, directly to stdout and stderr.
# `sources.ffmpeg` raises FFmpeg's level once it has redirected that log.
os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"  # AV_LOG_QUIET
os.environ["OPENCV_LOG_LEVEL"] = "OFF"
# Otherwise a camera that hangs while opening holds a global lock that every other camera needs.
os.environ["OPENCV_FFMPEG_IS_THREAD_SAFE"] = "1"
# A USB camera's `grab` blocks for this many seconds, and is then repeated until the camera's own `timeout`.
os.environ["OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT"] = "1"
