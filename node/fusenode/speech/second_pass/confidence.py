import math
from typing import NamedTuple


class Evidence(NamedTuple):
    score: float
    free: float
    unfinished: float
    no_speech: float
    edits: int
    letters: int
    lead: float
    frames: int
    uncovered: int
    snr_db: float
    prominence_db: float
    proposed: bool


def command_probability(e):
    z = (
        3
        + (e.score * 0.3 + 0.3 * min(e.score - e.free, 0)) * (2 if e.letters < 8 else 1)
        + min(max(e.lead, -50), 100) * 0.04
        - 3 * e.no_speech
        - e.uncovered * 0.1
    )
    return 1 / (1 + math.exp(-max(z, -30)))
