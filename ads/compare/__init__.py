"""Puts several models side by side on the same frames, and judges each later one against the first."""
