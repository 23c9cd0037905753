"""Pictures and sound in, as they come; hypotheses out."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fusenode.activity.features.evidence import WINDOW_NS
from fusenode.activity.features.extractor import Picture, Senses, Sound, Stimulus, modality_of
from fusenode.activity.hypothesis import ActivityHypothesis
from fusenode.activity.model import ActivityModel
from fusenode.activity.segments import Segmenter


class ActivityRecognizer:
    """Give it both streams roughly in the order of their stamps, which are its only clock."""

    def __init__(self, model: ActivityModel | str | Path, *, whole: bool = False) -> None:
        """`whole` makes one segment of each unbroken stream."""
        self.model = model if isinstance(model, ActivityModel) else ActivityModel.load(model)
        self._whole = whole
        self._senses = Senses(self.model.backbones)
        self._segmenter: Segmenter | None = None
        self._newest_ns: dict[str, int] = {}
        self._next_id = 0

    def see(self, picture: NDArray[Any], stamp_ns: int) -> list[ActivityHypothesis]:
        """`picture` is uint8, grey or BGR."""
        return self.take(Picture(stamp_ns, picture))

    def hear(self, samples: NDArray[Any], rate_hz: int, stamp_ns: int) -> list[ActivityHypothesis]:
        """`samples` is int16 or float, (samples,) or (samples, channels); the first is stamped."""
        return self.take(Sound(stamp_ns, samples, rate_hz))

    def take(self, stimulus: Stimulus) -> list[ActivityHypothesis]:
        modality, stamp_ns = modality_of(stimulus), int(stimulus.stamp_ns)
        went_back = stamp_ns < self._newest_ns.get(modality, stamp_ns) - WINDOW_NS
        paused = self._segmenter and stamp_ns > self._segmenter.now_ns + WINDOW_NS
        senses = Senses(self.model.backbones) if went_back else self._senses
        observations = senses.take(stimulus)  # first, so that bad input loses no segment
        hypotheses = self.finish() if went_back or paused else []
        self._senses, self._newest_ns[modality] = senses, stamp_ns
        if not self._segmenter:
            self._segmenter = Segmenter(
                self.model.classifier, stamp_ns, whole=self._whole, first_id=self._next_id
            )
        self._segmenter.add(modality, observations)
        if isinstance(stimulus, Sound) and self.model.backbones.audio:
            stamp_ns += len(stimulus.samples) * 10**9 // int(stimulus.rate_hz)
        return hypotheses + self._segmenter.advance(stamp_ns)

    def finish(self) -> list[ActivityHypothesis]:
        """Makes the open segment final. What follows is a new stream."""
        segmenter, self._segmenter = self._segmenter, None
        self._senses, self._newest_ns = Senses(self.model.backbones), {}
        if not segmenter:
            return []
        self._next_id = segmenter.id + 1
        return [segmenter.finish()]
