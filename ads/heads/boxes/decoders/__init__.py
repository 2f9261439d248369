"""Box decoders, one to a file. A decoder turns a family's raw rows into corners and class scores."""
