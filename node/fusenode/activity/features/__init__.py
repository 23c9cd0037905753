"""Computes the video and audio features."""
