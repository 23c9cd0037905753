"""What the tests and the benchmarks share: real processes, model cameras, networks and scenes."""
