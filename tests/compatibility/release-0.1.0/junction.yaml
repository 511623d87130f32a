# A sensor with two cameras that publishes over TLS. `edge-tracker setup` draws the geometry for you, and
# docs/configuration.md lists every key.
sensor_id: main-and-5th              # default: from the host name
state_dir: /var/lib/edge-tracker     # default: the user's state directory

mqtt:
  url: mqtts://broker.example:8883
  username: sensor-17
  password_file: /etc/edge-tracker/mqtt-password

privacy:
  level: tracks                      # counts | tracks | live

counts:
  bin_seconds: 900

cameras:
  north:
    source: rtsp://192.0.2.10/stream2
    username: viewer
    password_file: /etc/edge-tracker/camera-password
    view: oblique                    # a box's bottom edge is on the ground
    masks:                           # blanked before anything looks at the frame
      - [[0, 0], [0.25, 0], [0.25, 0.3], [0, 0.3]]
    exclude:                         # detections here are dropped: a shop window that reflects the street
      - [[0.8, 0.1], [1, 0.1], [1, 0.35], [0.8, 0.35]]
    lines:
      kerb: [[0.1, 0.7], [0.9, 0.7]]
    zones:
      loading-bay: [[0.6, 0.5], [0.9, 0.5], [0.9, 0.8], [0.6, 0.8]]
    calibration:                     # four or more points on the ground give speeds
      points:
        - {image: [0.1, 0.9], metres: [0, 0]}
        - {image: [0.9, 0.9], metres: [12, 0]}
        - {image: [0.7, 0.4], metres: [12, 30]}
        - {image: [0.3, 0.4], metres: [0, 30]}

  mast:
    source: rtsp://192.0.2.11/stream2
    view: overhead                   # a box's centre is on the ground
    intersection:
      arms:                          # the roads, outside their crosswalks
        z1: [[0.4, 0.8], [0.6, 0.8], [0.6, 1], [0.4, 1]]
        z2: [[0.8, 0.4], [1, 0.4], [1, 0.6], [0.8, 0.6]]
        z3: [[0.4, 0], [0.6, 0], [0.6, 0.2], [0.4, 0.2]]
        z4: [[0, 0.4], [0.2, 0.4], [0.2, 0.6], [0, 0.6]]
      corners:                       # optional: where pedestrians wait
        c1: [[0.2, 0.62], [0.38, 0.62], [0.38, 0.8], [0.2, 0.8]]
        c2: [[0.62, 0.62], [0.8, 0.62], [0.8, 0.8], [0.62, 0.8]]
        c3: [[0.62, 0.2], [0.8, 0.2], [0.8, 0.38], [0.62, 0.38]]
        c4: [[0.2, 0.2], [0.38, 0.2], [0.38, 0.38], [0.2, 0.38]]
