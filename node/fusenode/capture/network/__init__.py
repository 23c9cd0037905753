"""Network cameras and other live streams."""
