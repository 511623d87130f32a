# docker compose -f deploy/compose.yaml up --build --detach
name: edge-tracker
services:
  sensor:
    image: edge-tracker
    build:
      context: ..
      dockerfile: Dockerfile.arm64
    restart: unless-stopped
    init: true
    stop_grace_period: 40s
    volumes:
      - ${EDGE_TRACKER_CONFIG:-./config}:/etc/edge-tracker:ro
      - state:/var/lib/edge-tracker
    # /metrics and /healthz. Set EDGE_TRACKER_METRICS_ADDRESS=0.0.0.0:9464 to scrape them from another machine.
    ports: ["${EDGE_TRACKER_METRICS_ADDRESS:-127.0.0.1:9464}:9464"]
    # devices: [/dev/video0]  # a USB camera
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # No frame reaches the disk through a core dump or swap: equal memory limits disable swap.
    # Where the kernel ignores those limits, as on a Raspberry Pi, the daemon locks its memory.
    ulimits: {core: 0, memlock: -1}
    mem_limit: ${EDGE_TRACKER_MEMORY:-3g}
    memswap_limit: ${EDGE_TRACKER_MEMORY:-3g}
    logging:
      driver: local  # rotates its files
volumes:
  state:
