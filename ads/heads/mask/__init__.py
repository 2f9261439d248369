"""The head that gives each pixel a class."""
