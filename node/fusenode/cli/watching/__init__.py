"""The commands that show a running node: `topics`, `echo`, `top` and `view`."""
