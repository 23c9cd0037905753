"""Runs workers on files as fast as possible, skipping nothing, for `fuse` and `process`."""
