"""Both senses behind one door, for a live stream and for a whole clip alike."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fusenode.activity.features.audio import RATE_HZ, Hearing
from fusenode.activity.features.backbone import Backbones
from fusenode.activity.features.evidence import AUDIO, MODALITIES, VIDEO, Observation, Observations
from fusenode.activity.features.video import Sight

FEATURES_VERSION = 1  # raise it with any change to what the senses compute


class Picture(NamedTuple):
    stamp_ns: int
    pixels: NDArray[Any]  # uint8 grey or BGR


class Sound(NamedTuple):
    stamp_ns: int  # of the first sample
    samples: NDArray[Any]  # int16 or float; (samples,) or (samples, channels)
    rate_hz: int


Stimulus: TypeAlias = Picture | Sound


class Senses:
    def __init__(self, backbones: Backbones) -> None:
        self._sight = Sight(backbones.video) if backbones.video else None
        self._hearing = Hearing(backbones.audio) if backbones.audio else None

    def take(self, stimulus: Stimulus) -> list[Observation]:
        if isinstance(stimulus, Picture):
            return self._sight.see(stimulus.pixels, stimulus.stamp_ns) if self._sight else []
        stamp_ns, samples, rate_hz = stimulus
        return self._hearing.hear(samples, rate_hz, stamp_ns) if self._hearing else []


def modality_of(stimulus: Stimulus) -> str:
    return VIDEO if isinstance(stimulus, Picture) else AUDIO


def observe(backbones: Backbones, stimuli: Iterable[Stimulus]) -> Observations:
    senses = Senses(backbones)
    observations: dict[str, list[Observation]] = {modality: [] for modality in MODALITIES}
    for stimulus in stimuli:
        observations[modality_of(stimulus)] += senses.take(stimulus)
    return observations


def check_backbones(backbones: Backbones) -> None:
    """Raises now what every clip would."""
    observe(
        backbones, [Picture(0, np.zeros((8, 8), np.uint8)), Sound(0, np.zeros(RATE_HZ), RATE_HZ)]
    )
