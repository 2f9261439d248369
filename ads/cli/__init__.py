"""The command line. Each file parses a command's options, makes one call of the API, and prints what it returns.

Heavy libraries are imported only when a command runs.
"""
