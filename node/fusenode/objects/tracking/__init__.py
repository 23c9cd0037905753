"""Follows objects and shapes from frame to frame."""
