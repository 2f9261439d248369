"""Compression: the fastest file for one runtime on this machine that is inside the accuracy budget."""
