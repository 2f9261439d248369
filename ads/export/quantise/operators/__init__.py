"""The operators that can run as integers, each in a file of its own."""
