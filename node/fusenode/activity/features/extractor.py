"""Computes the video and audio features, in the same way for a live stream and a whole clip."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fusenode.activity.features.audio import AudioFeatures
from fusenode.activity.features.backbone import Backbones
from fusenode.activity.features.video import VideoFeatures
from fusenode.activity.features.windows import AUDIO, MODALITIES, VIDEO, Observation, Observations
from fusenode.neural.log_mel import RATE_HZ

FEATURES_VERSION = 2  # increase it whenever the features change, so that caches are rebuilt


class StampedPicture(NamedTuple):
    stamp_ns: int
    pixels: NDArray[Any]  # uint8 grey or BGR


class StampedSound(NamedTuple):
    stamp_ns: int  # of the first sample
    samples: NDArray[Any]  # int16 or float; (samples,) or (samples, channels)
    rate_hz: int


SensorInput: TypeAlias = StampedPicture | StampedSound


class FeatureExtractor:
    """Passes each picture or chunk of sound to the features of its modality."""

    def __init__(self, backbones: Backbones) -> None:
        self._video = VideoFeatures(backbones.video) if backbones.video else None
        self._audio = AudioFeatures(backbones.audio) if backbones.audio else None

    def take(self, stimulus: SensorInput) -> list[Observation]:
        if isinstance(stimulus, StampedPicture):
            return self._video.push(stimulus.pixels, stimulus.stamp_ns) if self._video else []
        stamp_ns, samples, rate_hz = stimulus
        return self._audio.push(samples, rate_hz, stamp_ns) if self._audio else []


def modality_of(stimulus: SensorInput) -> str:
    return VIDEO if isinstance(stimulus, StampedPicture) else AUDIO


def observe(backbones: Backbones, stimuli: Iterable[SensorInput]) -> Observations:
    """Returns all observations of a clip, by modality."""
    extractor = FeatureExtractor(backbones)
    observations: dict[str, list[Observation]] = {modality: [] for modality in MODALITIES}
    for stimulus in stimuli:
        observations[modality_of(stimulus)] += extractor.take(stimulus)
    return observations


def check_backbones(backbones: Backbones) -> None:
    """Raises InputError if a backbone cannot process a trial input."""
    observe(
        backbones,
        [
            StampedPicture(0, np.zeros((8, 8), np.uint8)),
            StampedSound(0, np.zeros(RATE_HZ), RATE_HZ),
        ],
    )
