"""The loaded model and its streams: what the vehicle calls."""
