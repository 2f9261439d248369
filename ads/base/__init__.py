"""Errors, progress, arguments, and reading and writing files whole."""
