"""The head that finds objects as boxes."""
