"""From any source to checked, self-describing ONNX files."""
