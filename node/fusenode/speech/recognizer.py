"""The streaming recogniser: stamped sound and pictures in, hypotheses out."""

from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.core.errors import InputError
from fusenode.speech.decoding.decoder import Decoder
from fusenode.speech.decoding.weighting import Evidence, lip_evidence
from fusenode.speech.hypothesis import SpeechHypothesis
from fusenode.speech.lips.mouths import LOOKAHEAD_NS, Mouth, MouthHistory
from fusenode.speech.model import SpeechModel
from fusenode.speech.phone_models.learning import Learner
from fusenode.speech.phone_models.phone_model import PhoneModel
from fusenode.speech.word_models.mixtures import Mixtures
from fusenode.speech.word_models.plp import FRAME_NS, Frames, frame_times_ns
from fusenode.speech.word_models.video_stream import LipModel
from fusenode.sync.sound import Resampler, as_mono

Streams: TypeAlias = Literal["fused", "audio", "video"]

_MAX_WAIT_NS = 300_000_000  # for late pictures
_JITTER_NS = 2_000_000
_JUMP_NS = 200_000_000  # a larger step in the sound's stamps is a gap


class SpeechRecognizer:
    """Give pictures to `see` and sound to `hear`, in chunks of any size.

    A picture counts if it is given before the sound of 0.3 s later. `streams` other than
    "fused" are for comparisons. `strictness` scales the evidence that a command needs; at 0 it
    only has to be likelier than no command. With `learn`, a model that was built from a grammar
    learns from clear commands: `model` is then replaced, and the caller may save it.
    """

    def __init__(
        self,
        model: SpeechModel | str | Path,
        streams: Streams = "fused",
        strictness: float = 1.0,
        *,
        learn: bool = False,
    ) -> None:
        self.model = model if isinstance(model, SpeechModel) else SpeechModel.load(model)
        if streams not in get_args(Streams):
            raise InputError(f"{streams!r} is no choice of streams; use fused, audio or video")
        if streams == "video" and not self.model.lips:
            raise InputError("this model has no video stream; train it on clips that show a face")
        if not 0 <= strictness <= 5:
            raise InputError(f"a strictness of {strictness} is out of range; give one from 0 to 5")
        self._blind, self._deaf = streams == "audio", streams == "video"
        self.learns = learn and isinstance(self.model, PhoneModel) and not self._deaf
        self._decoder = Decoder(self.model, strictness)
        self._forget_sound()
        self._forget_pictures()

    def _forget_sound(self) -> None:
        self._resampler: Resampler | None = None
        self._front_end = self.model.front_end()
        self.use(self.model)
        self._learner = Learner() if self.learns else None
        self._samples: Floats = np.empty(0, np.float32)
        self._waiting: list[Frames] = []
        self._sample_count = self._frame_count = 0

    def _forget_pictures(self) -> None:
        self._reader, self._mouths = self.model.mouth_reader(), MouthHistory()
        self.sees_face = False

    @property
    def _lips(self) -> LipModel | None:
        return None if self._blind else self.model.lips

    @property
    def uses_lips(self) -> bool:
        """Whether it reads them, or learns to."""
        return self._lips is not None or (self.learns and not self._blind)

    def warm_up(self) -> None:
        """Compiles or loads everything now, rather than during the first command."""
        rehearsal = SpeechRecognizer(self.model)
        rehearsal.see(np.zeros((48, 48), np.uint8), 0)
        rehearsal.hear(np.zeros(8000), 16_000)
        rehearsal.finish()
        if self.learns:
            Learner.warm_up()
        if self.uses_lips:
            Mixtures.warm_up()

    def use(self, model: SpeechModel) -> None:
        """Between commands, swaps in a model that differs only in what it has learned."""
        self.model = model
        self._scorer, self._weighting = model.scorer(), model.weighting()

    def see(self, picture: Pixels, stamp_ns: int) -> None:
        """`picture` is uint8, grey or BGR, of any size."""
        if self.uses_lips and (mouth := self._reader.read(picture, stamp_ns)):
            self._mouths.add(mouth)

    def see_mouth(self, mouth: Mouth) -> None:
        """In place of `see`, for recognisers that share one of the model's `mouth_reader`s."""
        if self.uses_lips:
            self._mouths.add(mouth)

    def hear(
        self, samples: ArrayLike, rate_hz: int, stamp_ns: int | None = None, *, gap: bool = False
    ) -> list[SpeechHypothesis]:
        """`stamp_ns` is the first sample's; by default sound starts at 0 and runs on.

        `gap` says that sound was lost just before, which withdraws an unfinished command.
        """
        mono = as_mono(samples)
        slip_ns = 0 if stamp_ns is None else stamp_ns - self._heard_ns
        results = []
        if self._resampler and (
            gap or rate_hz != self._resampler.from_hz or abs(slip_ns) > _JUMP_NS
        ):
            stamp_ns = self._heard_ns + slip_ns
            results = self._decode(wait=False) + self._decoder.interrupt()
            self._forget_sound()
        if not self._resampler:
            self._resampler = Resampler(rate_hz, self.model.rate_hz)
            self._decoder.origin_ns = int(stamp_ns or 0)
        elif abs(slip_ns) > _JITTER_NS:  # the sound card's clock drifts
            self._decoder.origin_ns += int(slip_ns)
        self._sample_count += len(mono)

        self._samples = np.concatenate([self._samples, self._resampler.push(mono)])
        return results + self._analyse()

    def finish(self) -> list[SpeechHypothesis]:
        """Ends the stream. The recogniser is then ready for another."""
        results = []
        if self._resampler:
            rest = self._resampler.push(self._samples[:0], last=True)
            self._samples = np.concatenate([self._samples, rest])
            results = self._analyse()
            self._waiting.append(self._front_end.push(self._samples, last=True))
            results += self._decode(wait=False) + self._learn_from(self._decoder.finish())
        self._forget_sound()
        self._forget_pictures()
        return results

    @property
    def _heard_ns(self) -> int:
        rate_hz = self._resampler.from_hz if self._resampler else 1
        return self._decoder.origin_ns + int(self._sample_count * 10**9 // rate_hz)

    def _analyse(self) -> list[SpeechHypothesis]:
        size, results = self.model.BLOCK_FRAMES * self._front_end.hop, []
        while len(self._samples) >= size:
            self._waiting.append(self._front_end.push(self._samples[:size]))
            self._samples = self._samples[size:]
            results += self._decode(wait=True)
        return results

    def _decode(self, *, wait: bool) -> list[SpeechHypothesis]:
        results = []
        while self._waiting:
            count = len(self._waiting[0].features)
            times_ns = self._decoder.origin_ns + frame_times_ns(self._frame_count, count)
            if count and wait and self._awaits_pictures(int(times_ns[-1])):
                break
            frames = self._waiting.pop(0)
            if count:
                results += self._learn_from(self._decoder.advance(self._evidence(frames, times_ns)))
                self._frame_count += count
        return results

    def _awaits_pictures(self, time_ns: int) -> bool:
        latest_ns = self._mouths.latest_ns
        waited_ns = len(self._waiting) * self.model.BLOCK_FRAMES * FRAME_NS
        if latest_ns is None or waited_ns > _MAX_WAIT_NS + LOOKAHEAD_NS:
            return False
        return time_ns - _MAX_WAIT_NS < latest_ns < time_ns + LOOKAHEAD_NS

    def _evidence(self, frames: Frames, times_ns: Ints) -> Evidence:
        voices, lips = [] if self._deaf else self._scorer(frames), None
        contexts, seen = self._mouths.contexts(times_ns)
        self.sees_face = bool(seen.any())
        if self._learner:
            self._learner.note(frames, voices, contexts, seen)
        if self._lips and (self._deaf or (self.sees_face and self._lips.trust)):
            lips = lip_evidence(self._lips.scale * self._lips.log_likelihoods(contexts))
            lips *= np.float32(1 if self._deaf else self._lips.trust) * seen[:, None]
        return self._weighting.weigh(voices, lips, frames.level_db, frames.floor_db)

    def _learn_from(self, results: list[SpeechHypothesis]) -> list[SpeechHypothesis]:
        command, self._decoder.last_command = self._decoder.last_command, None
        if command and self._learner and isinstance(self.model, PhoneModel):
            self.use(self._learner.teach(self.model, command))
        return results
