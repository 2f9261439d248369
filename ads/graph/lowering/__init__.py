"""Writes any graph in the standard operators of our opset, with static shapes, and alike for every runtime."""
