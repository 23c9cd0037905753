"""The commands that make and play recordings: `record`, `replay` and `process`."""
