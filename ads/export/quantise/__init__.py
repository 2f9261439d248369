"""INT8: Neural Compressor supplies the scales, and all that follows works on the ONNX graph."""
