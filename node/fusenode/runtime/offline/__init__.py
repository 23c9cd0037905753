"""The same workers without a clock, for `fuse` and `process`."""
