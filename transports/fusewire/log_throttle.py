"""Limits how often a recurring problem is logged."""


class LogThrottle:
    """Counts the occurrences of one problem."""

    def __init__(self) -> None:
        self.count = 0

    def should_log(self) -> bool:
        """Counts one more, and returns True for the 1st, 2nd, 4th, 8th and so on."""
        self.count += 1
        return self.count.bit_count() == 1
