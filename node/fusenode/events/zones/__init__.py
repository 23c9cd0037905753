"""Zones: their outlines, their temperatures, and the edits that users make while a node runs."""
