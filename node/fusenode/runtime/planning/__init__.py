"""From a launch file to the list of parts that run on this host."""
