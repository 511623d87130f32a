"""Builds training batches on the training device.

Every tensor has a static shape and nothing synchronizes with the host, so that a training step fits in one CUDA graph.
"""
