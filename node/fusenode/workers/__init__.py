"""The workers for fusion and alignment, which connect those methods to topics."""
