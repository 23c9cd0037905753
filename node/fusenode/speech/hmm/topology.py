"""The states of left-to-right hidden Markov models (HMMs)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fusenode.core.arrays import Floats

SILENCE = 0  # the one state for all silence, including pauses between words


@dataclass(frozen=True, eq=False)
class Topology:
    """Gives each word its chain of states. Words may share states."""

    lexicon: Mapping[str, Sequence[int]]
    stay: Floats  # (states,): the probability of spending another frame in the state
