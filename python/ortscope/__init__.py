"""Shows why an ONNX model is slow in ONNX Runtime."""
