"""Reading, resizing and drawing frames, masks and boxes."""
