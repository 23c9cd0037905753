"""Finds the speaker's mouth in pictures, and computes its features."""
