"""Inside the process of one source, worker or relay."""
