"""Scores, compares and times a loaded model on frames, and judges the figures against limits."""
