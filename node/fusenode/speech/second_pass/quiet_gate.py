"""Leaves long stretches of steady sound out of a stream, so that a quiet room costs little."""

from collections import deque

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.second_pass.endpointing import voice_powers
from fusenode.speech.second_pass.parameters import GATE


class QuietGate:
    """Takes blocks of equal length. The last few of a steady stretch are kept as a lead-in."""

    def __init__(self) -> None:
        self._powers: deque[float] = deque(maxlen=GATE.steady_blocks)
        self._held: deque[Floats] = deque(maxlen=GATE.lead_in_blocks)

    def push(self, block: Floats, *, keep_open: bool) -> tuple[int, list[Floats]]:
        """Returns how many samples were dropped, and the blocks to analyse after them."""
        self._powers.append(float(voice_powers(block[None])[0]))
        is_steady = 10 * np.log10(max(self._powers) / min(self._powers)) < GATE.steady_db
        if keep_open or not is_steady or len(self._powers) < GATE.steady_blocks:
            return 0, [*self.release(), block]
        dropped = len(block) * (len(self._held) == GATE.lead_in_blocks)
        self._held.append(block)
        return dropped, []

    def release(self) -> list[Floats]:
        blocks = list(self._held)
        self._held.clear()
        return blocks
