# RENDER_GID=$(getent group render | cut -d: -f3) \
#   docker compose -f deploy/compose.yaml -f deploy/compose.jetson.yaml up --build --detach
services:
  sensor:
    build:
      args:
        BASE: ${BASE:-nvcr.io/nvidia/l4t-jetpack:r36.4.0}
        PLATFORM: ${PLATFORM:-jetpack6}
    runtime: nvidia
    group_add: ["${RENDER_GID:?set it to the id of the render group, which CUDA needs}"]
