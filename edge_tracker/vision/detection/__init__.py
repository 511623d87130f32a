"""Object detection with ONNX models: loading, output decoding, non-maximum suppression and quantization."""
