"""The code that runs in the process of one source, worker or relay."""
