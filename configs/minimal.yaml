# One camera, one line, and messages on stdout:
#   edge-tracker run --config configs/minimal.yaml             # the camera below
#   edge-tracker run clip.mp4 --config configs/minimal.yaml    # a recording instead
cameras:
  street:
    source: rtsp://192.0.2.10/stream2
    lines:
      # Points are fractions of the frame: x to the right, y down. Facing from the first point to the
      # second, `forward` is from left to right; here, down the image.
      kerb: [[0.1, 0.7], [0.9, 0.7]]
