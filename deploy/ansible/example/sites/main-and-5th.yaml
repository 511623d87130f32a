sensor_id: main-and-5th
mqtt:
  username: main-and-5th
cameras:
  north:
    source: rtsp://192.0.2.10/stream2
    lines:
      curb: [[0.1, 0.7], [0.9, 0.7]]
