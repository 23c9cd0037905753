"""Combines the methods' evidence in one picture into detections, for `ObjectFinder`."""
