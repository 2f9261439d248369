"""Rewrites of an ONNX graph, one to a file. None of them needs torch."""
