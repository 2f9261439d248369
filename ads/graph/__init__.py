"""Building, tapping and rewriting ONNX graphs. Nothing here needs torch."""
