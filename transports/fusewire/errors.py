"""The exceptions that fusewire raises."""


class WireError(ValueError):
    """A message, topic or endpoint is invalid, or the node refused a request."""


class StreamEnded(EOFError):
    """The node has delivered everything that it will ever publish on these topics."""
