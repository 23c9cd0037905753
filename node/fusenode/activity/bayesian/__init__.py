"""The variational network, and the uncertainty of its predictions."""
