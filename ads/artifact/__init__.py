"""The exported file, and the folder that holds its variants and its source."""
