"""The per-camera frame loop: from frames to tracks (TrackingPipeline), and on to messages (CameraPipeline)."""
