"""What every other package builds on: the protocols, the model store, errors and files."""
