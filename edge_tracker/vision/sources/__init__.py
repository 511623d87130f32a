"""Frame sources: live cameras, video files, image directories and recorded detections."""
