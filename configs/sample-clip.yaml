# The demo's configuration for the sample clip:
#   edge-tracker run .demo/vtest.avi --config configs/sample-clip.yaml
sensor_id: demo
counts:
  bin_seconds: 10                    # the clip lasts 80 s; on a street, use the default of 900
cameras:
  campus:
    lines:
      east-west: [[0.45, 0.95], [0.45, 0.2]]
      north-south: [[0.05, 0.5], [0.98, 0.5]]
    zones:
      crossing: [[0.42, 0.38], [0.75, 0.38], [0.8, 0.65], [0.38, 0.65]]
