"""Self-contained ONNX files in FP32, FP16 and INT8."""
