"""Primitives from a pretrained backbone: each patch says which object it lies on, and where."""
