"""Keeps a video, a thumbnail and the JSON of each alarm."""
