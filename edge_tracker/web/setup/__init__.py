"""The setup page, on which an installer draws a camera's geometry over edges and tracks, never over a frame."""
