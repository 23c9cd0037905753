"""Speaker-independent phone HMMs, which adapt as they listen."""
