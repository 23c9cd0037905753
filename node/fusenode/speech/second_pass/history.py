"""Keeps the recent part of a stream of frames."""

from collections import deque

import numpy as np

from fusenode.core.arrays import Floats


class History:
    """Holds blocks with a row for each frame. Frames are counted from the start of the stream."""

    def __init__(self) -> None:
        self._blocks: deque[tuple[int, Floats]] = deque()  # each with the frame after its last
        self.end = 0

    def append(self, block: Floats) -> None:
        self.end += len(block)
        self._blocks.append((self.end, block))

    def forget_before(self, frame: int) -> None:
        while self._blocks and self._blocks[0][0] <= frame:
            self._blocks.popleft()

    def between(self, start: int, end: int) -> Floats:
        return np.concatenate(
            [
                block[max(start - last + len(block), 0) : end - last + len(block)]
                for last, block in self._blocks
                if start < last < end + len(block)
            ]
        )
