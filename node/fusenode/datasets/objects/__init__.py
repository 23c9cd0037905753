"""Pictures and scans on disk, and running and scoring object models on them."""
