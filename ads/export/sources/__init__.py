"""Users' own models: PyTorch modules, state dicts and ONNX files."""
