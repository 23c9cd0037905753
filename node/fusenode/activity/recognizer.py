"""Recognises activities in a stream of pictures and sound."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fusenode.activity.features.extractor import (
    FeatureExtractor,
    SensorInput,
    StampedPicture,
    StampedSound,
    modality_of,
)
from fusenode.activity.hypothesis import ActivityHypothesis
from fusenode.activity.model import ActivityModel
from fusenode.activity.parameters import WINDOWS
from fusenode.activity.segments import Segmenter


class ActivityRecognizer:
    """Recognises activities in a stream of pictures and sound.

    Call `see` and `hear` roughly in the order of the timestamps, which are its only clock. It
    revises the current segment's hypothesis every 0.2 s, and makes it final when the activity
    changes. A jump of more than 2 s in the timestamps starts a new stream.

    Args:
        model: A model, or the path of its folder.
        whole: Treats each unbroken stream as one segment, as for a clip of one activity.

    Attributes:
        model: The `ActivityModel` in use.

    Raises:
        InputError: The model cannot be loaded.
    """

    def __init__(self, model: ActivityModel | str | Path, *, whole: bool = False) -> None:
        self.model = model if isinstance(model, ActivityModel) else ActivityModel.load(model)
        self._whole = whole
        self._extractor = FeatureExtractor(self.model.backbones)
        self._segmenter: Segmenter | None = None
        self._newest_ns: dict[str, int] = {}
        self._next_id = 0

    def see(self, picture: NDArray[Any], stamp_ns: int) -> list[ActivityHypothesis]:
        """Processes one picture.

        Args:
            picture: A uint8 array of any size, grey or BGR.
            stamp_ns: When it was captured, in nanoseconds.

        Returns:
            The new hypotheses, oldest first. There may be none.

        Raises:
            InputError: The picture has another type or shape.
        """
        return self.take(StampedPicture(stamp_ns, picture))

    def hear(self, samples: NDArray[Any], rate_hz: int, stamp_ns: int) -> list[ActivityHypothesis]:
        """Processes a chunk of sound of any length.

        Args:
            samples: int16, or float with full scale at 1; (samples,) or (samples, channels).
            rate_hz: The sample rate.
            stamp_ns: The time of the first sample in nanoseconds, on the pictures' clock.

        Returns:
            The new hypotheses, oldest first. There may be none.

        Raises:
            InputError: The samples or their rate cannot be used.
        """
        return self.take(StampedSound(stamp_ns, samples, rate_hz))

    def take(self, stimulus: SensorInput) -> list[ActivityHypothesis]:
        """Does what `see` does for a `StampedPicture`, or what `hear` does for a `StampedSound`."""
        modality, stamp_ns = modality_of(stimulus), int(stimulus.stamp_ns)
        went_back = stamp_ns < self._newest_ns.get(modality, stamp_ns) - WINDOWS.length_ns
        paused = self._segmenter and stamp_ns > self._segmenter.now_ns + WINDOWS.length_ns
        extractor = FeatureExtractor(self.model.backbones) if went_back else self._extractor
        # This comes first, so that an error for bad input does not lose the open segment.
        observations = extractor.take(stimulus)
        hypotheses = self.finish() if went_back or paused else []
        self._extractor, self._newest_ns[modality] = extractor, stamp_ns
        if not self._segmenter:
            self._segmenter = Segmenter(
                self.model.classifier, stamp_ns, whole=self._whole, first_id=self._next_id
            )
        self._segmenter.add(modality, observations)
        if isinstance(stimulus, StampedSound) and self.model.backbones.audio:
            stamp_ns += len(stimulus.samples) * 10**9 // int(stimulus.rate_hz)
        return hypotheses + self._segmenter.advance(stamp_ns)

    def finish(self) -> list[ActivityHypothesis]:
        """Ends the stream. Any later input starts a new one.

        Returns:
            The final hypothesis of the current segment, or nothing if there was no input.
        """
        segmenter, self._segmenter = self._segmenter, None
        self._extractor, self._newest_ns = FeatureExtractor(self.model.backbones), {}
        if not segmenter:
            return []
        self._next_id = segmenter.id + 1
        return [segmenter.finish()]
