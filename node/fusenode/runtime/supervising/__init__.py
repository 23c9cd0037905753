"""The node's own process: it starts, watches and restarts the parts."""
