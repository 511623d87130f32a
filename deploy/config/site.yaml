# Settings specific to this device. They override shared.yaml, key by key.

# sensor_id: main-and-5th
# mqtt:
#   username: main-and-5th         # deploy/mosquitto/acl requires it to equal sensor_id
# cameras:
#   north:
#     source: rtsp://192.0.2.10/stream2
#     lines:
#       kerb: [[0.1, 0.7], [0.9, 0.7]]
