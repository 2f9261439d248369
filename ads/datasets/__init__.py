"""Frames, videos, label schemes and dataset readers. Nothing here needs torch."""
