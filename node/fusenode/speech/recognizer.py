"""Recognises commands in a stream of sound and pictures."""

from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.core.errors import InputError
from fusenode.speech.decoding.decoder import Decoder
from fusenode.speech.decoding.synchrony import Synchrony
from fusenode.speech.decoding.weighting import FrameScores, lip_evidence
from fusenode.speech.frames import FRAME_NS, Frames, frame_times_ns
from fusenode.speech.hmm.mixtures import Mixtures
from fusenode.speech.hypothesis import SpeechHypothesis
from fusenode.speech.lips.lip_model import LipModel
from fusenode.speech.lips.mouth_features import LOOKAHEAD_NS, Mouth, MouthHistory
from fusenode.speech.lips.offset import OffsetEstimator
from fusenode.speech.lips.parameters import OFFSET
from fusenode.speech.model import SpeechModel
from fusenode.speech.other_speakers import ResultMerger
from fusenode.speech.phone_models.learning import Learner
from fusenode.speech.phone_models.phone_model import PhoneModel
from fusenode.speech.second_pass.decoder import TwoPassDecoder
from fusenode.speech.second_pass.quiet_gate import QuietGate
from fusenode.sync.sound import ChannelMixer, Resampler

Streams: TypeAlias = Literal["fused", "audio", "video"]

_MAX_WAIT_NS = 300_000_000  # how long sound waits for the pictures of the same time
_JITTER_NS = 2_000_000  # a smaller error in the sound's timestamps is ignored
_JUMP_NS = 200_000_000  # a larger error is a gap in the sound


class SpeechRecognizer:
    """Recognises commands in a stream of sound and, optionally, pictures of the speaker.

    Give pictures to `see` and sound to `hear`. The size of the chunks does not affect the
    results. A picture is used if it arrives before the sound of 0.3 s later.

    Args:
        model: A model, or the path of its folder.
        streams: "fused" uses sound and lips. "audio" and "video" use only one, for comparison.
        strictness: From 0 to 5. Higher values give fewer false commands and more misses. With a
            model that has Whisper, the words need a mean confidence of
            strictness / (strictness + 1).
        learn: Lets a model that was built from a grammar adapt to clear commands. Nothing is
            saved unless you call `recognizer.model.save`.

    Attributes:
        model: The model in use. Learning replaces it with a new object.
        learns: Whether learning was requested, and this model can learn.
        sees_face: Whether a mouth was visible during the latest sound.

    Raises:
        InputError: The model cannot be loaded, an argument is out of range, or `streams` is
            "video" and the model has no video stream.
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
            raise InputError(
                f"{streams!r} is not a valid value for streams; use fused, audio or video"
            )
        if streams == "video" and not self.model.lips:
            raise InputError("this model has no video stream; train it on clips that show a face")
        if not 0 <= strictness <= 5:
            raise InputError(f"a strictness of {strictness} is out of range; give one from 0 to 5")
        self._audio_only, self._video_only = streams == "audio", streams == "video"
        self.learns = learn and isinstance(self.model, PhoneModel) and not self._video_only
        self._decoder, self._mixer = self._new_decoder(strictness), ChannelMixer()
        self._offset, self._merger = OffsetEstimator(), ResultMerger()
        general = None if self._video_only else self.model.general
        self._general = SpeechRecognizer(general, "audio", strictness) if general else None
        self._reset_sound()
        self._reset_pictures()

    def _new_decoder(self, strictness: float) -> Decoder | TwoPassDecoder:
        model = self.model
        if isinstance(model, PhoneModel) and model.rescorer and not self._video_only:
            return TwoPassDecoder(model, strictness)
        return Decoder(
            model.grammar, model.network(), model.word_states, model.PARAMETERS, strictness
        )

    def _reset_sound(self) -> None:
        self._resampler: Resampler | None = None
        self._front_end = self.model.front_end()
        self.use(self.model)
        self._learner = Learner() if self.learns else None
        self._samples: Floats = np.empty(0, np.float32)
        self._waiting: list[Frames] = []
        self._gate = QuietGate()
        self._offset.interrupt()
        self._sample_count = self._frame_count = self._skipped_ns = 0

    def _reset_pictures(self) -> None:
        self._reader, self._mouths = self.model.mouth_reader(), MouthHistory()
        self.sees_face = False

    @property
    def _lips(self) -> LipModel | None:
        return None if self._audio_only else self.model.lips

    @property
    def uses_lips(self) -> bool:
        """Whether pictures are used, either for lip reading or to learn it."""
        return self._lips is not None or (self.learns and not self._audio_only)

    @property
    def picture_offset_ns(self) -> int:
        """How much later than the sound the pictures seem to be stamped. `finish` keeps it."""
        return self._offset.offset_ns

    def warm_up(self) -> None:
        """Compiles or loads all kernels now, so that the first command is not delayed."""
        trial = SpeechRecognizer(self.model)
        trial.see(np.zeros((48, 48), np.uint8), 0)
        trial.hear(np.zeros(8000), 16_000)
        trial.finish()
        if isinstance(self.model, PhoneModel) and self.model.rescorer:
            self.model.rescorer.whisper.listen(np.zeros(1, np.float32))
        if self.learns:
            Learner.warm_up()
        if self.uses_lips:
            Mixtures.warm_up()
            Synchrony.warm_up()
        if self._general:
            self._general.warm_up()

    def use(self, model: SpeechModel) -> None:
        """Switches to another version of the model. Call it between commands.

        Args:
            model: A model that differs from the current one only in what it has learned.
        """
        self.model = model
        self._scorer, self._weighting = model.scorer(), model.weighting()

    def see(self, picture: Pixels, stamp_ns: int) -> None:
        """Finds the mouth in a picture, and keeps it for the sound of the same time.

        Args:
            picture: A uint8 array of any size, grey or BGR.
            stamp_ns: When it was captured, in nanoseconds on the sound's clock.

        Raises:
            InputError: Pictures are used, and this one has another type or shape.
        """
        if self.uses_lips and (mouth := self._reader.read(picture, stamp_ns)):
            self._mouths.add(mouth)

    def see_mouth(self, mouth: Mouth) -> None:
        """Replaces `see` when several recognisers share the work of finding the mouth.

        Args:
            mouth: A result of `model.mouth_reader().read`.
        """
        if self.uses_lips:
            self._mouths.add(mouth)

    def hear(
        self, samples: ArrayLike, rate_hz: int, stamp_ns: int | None = None, *, gap: bool = False
    ) -> list[SpeechHypothesis]:
        """Processes a chunk of sound of any length.

        Args:
            samples: int16, or float with full scale at 1; (samples,) or (samples, channels).
            rate_hz: The sample rate.
            stamp_ns: The time of the first sample, in nanoseconds. By default the stream starts
                at 0, and each chunk follows the previous one.
            gap: Says that sound was lost before this chunk, which withdraws an unfinished
                command. So does a new rate, or a jump of over 0.2 s in the timestamps.

        Returns:
            The new hypotheses, oldest first. There may be none.

        Raises:
            InputError: The samples or their rate cannot be used.
        """
        mono = self._mixer.push(samples)
        stamp_error_ns = 0 if stamp_ns is None else stamp_ns - self._heard_ns
        results = []
        if self._resampler and (
            gap or rate_hz != self._resampler.from_hz or abs(stamp_error_ns) > _JUMP_NS
        ):
            stamp_ns = self._heard_ns + stamp_error_ns
            results = self._decode(wait=False) + self._decoder.interrupt()
            self._reset_sound()
        if not self._resampler:
            self._resampler = Resampler(rate_hz, self.model.rate_hz)
            self._decoder.origin_ns = int(stamp_ns or 0)
        elif abs(stamp_error_ns) > _JITTER_NS:  # the sound card's clock drifts
            self._decoder.origin_ns += int(stamp_error_ns)
        self._sample_count += len(mono)

        self._samples = np.concatenate([self._samples, self._resampler.push(mono)])
        results += self._analyse()
        if self._general:
            return self._merger.merge(results, self._general.hear(mono, rate_hz, stamp_ns, gap=gap))
        return results

    def finish(self) -> list[SpeechHypothesis]:
        """Ends the stream. The recogniser is then ready for another.

        Returns:
            The remaining hypotheses. An utterance in progress is accepted or withdrawn.
        """
        results = []
        if self._resampler:
            rest = self._resampler.push(self._samples[:0], last=True)
            self._samples = np.concatenate([self._samples, rest])
            results = self._analyse()
            self._queue(self._samples, last=True)
            results += self._decode(wait=False) + self._conclude(self._decoder.finish())
        self._reset_sound()
        self._reset_pictures()
        if self._general:
            return self._merger.merge(results, self._general.finish(), last=True)
        return results

    @property
    def _heard_ns(self) -> int:
        """The time at which the sound received so far ends."""
        rate_hz = self._resampler.from_hz if self._resampler else 1
        return (
            self._decoder.origin_ns - self._skipped_ns + int(self._sample_count * 10**9 // rate_hz)
        )

    def _analyse(self) -> list[SpeechHypothesis]:
        size, results = self.model.PARAMETERS.block_frames * self._front_end.hop, []
        while len(self._samples) >= size:
            self._queue(self._samples[:size])
            self._samples = self._samples[size:]
            results += self._decode(wait=True)
        return results

    def _queue(self, samples: Floats, *, last: bool = False) -> None:
        two_pass = self._decoder if isinstance(self._decoder, TwoPassDecoder) else None
        for block in self._skip_quiet(samples) if two_pass and not last else [samples]:
            self._waiting.append(frames := self._front_end.push(block, last=last))
            if two_pass:
                two_pass.record(block, frames.features)

    def _skip_quiet(self, block: Floats) -> list[Floats]:
        """Returns the blocks to analyse. While pictures arrive, that is all of them."""
        latest_ns = self._mouths.latest_ns
        block_ns = self._decoder.origin_ns + self._frame_count * FRAME_NS
        is_watched = latest_ns is not None and latest_ns > block_ns - _MAX_WAIT_NS
        dropped, blocks = self._gate.push(block, keep_open=is_watched)
        dropped_ns = dropped * 10**9 // self.model.rate_hz
        self._decoder.origin_ns += dropped_ns
        self._skipped_ns += dropped_ns
        return blocks

    def _decode(self, *, wait: bool) -> list[SpeechHypothesis]:
        """Decodes the queued frames. With `wait`, it stops where pictures are still due."""
        results = []
        while self._waiting:
            count = len(self._waiting[0].features)
            times_ns = self._decoder.origin_ns + frame_times_ns(self._frame_count, count)
            if count and wait and self._awaits_pictures(int(times_ns[-1])):
                break
            frames = self._waiting.pop(0)
            if count:
                results += self._conclude(self._decoder.advance(self._score(frames, times_ns)))
                self._frame_count += count
        return results

    def _awaits_pictures(self, time_ns: int) -> bool:
        latest_ns = self._mouths.latest_ns
        waited_ns = len(self._waiting) * self.model.PARAMETERS.block_frames * FRAME_NS
        ahead_ns = self.picture_offset_ns + LOOKAHEAD_NS
        if latest_ns is None or waited_ns > _MAX_WAIT_NS + max(ahead_ns, LOOKAHEAD_NS):
            return False
        return time_ns + min(ahead_ns, 0) - _MAX_WAIT_NS < latest_ns < time_ns + ahead_ns

    def _score(self, frames: Frames, times_ns: Ints) -> FrameScores:
        """Scores the HMM states with each stream that is in use."""
        audio, lips = [] if self._video_only else self._scorer(frames), None
        contexts, seen = self._mouths.contexts(times_ns + self.picture_offset_ns)
        self.sees_face = bool(seen.any())
        if self._learner:
            self._learner.remember(frames, audio, contexts, seen)
        if self._lips and (self._video_only or (self.sees_face and self._lips.trust)):
            scores = self._lips.scale * self._lips.log_likelihoods(contexts)
            lips = lip_evidence(scores)
            lips *= np.float32(1 if self._video_only else self._lips.trust) * seen[:, None]
        if audio and self.sees_face:
            if self._lips and self._lips.trust >= OFFSET.min_trust:
                self._offset.compare_scores(audio[-1][:, :-1], scores, seen)
            else:
                self._offset.compare_changes(frames.features, contexts, seen)
        return self._weighting.weigh(audio, lips, frames.level_db, frames.floor_db)

    def _conclude(self, results: list[SpeechHypothesis]) -> list[SpeechHypothesis]:
        """Learns from a command that has just ended, and gives it its intent and slots."""
        command, self._decoder.last_command = self._decoder.last_command, None
        if command and self._learner and isinstance(self.model, PhoneModel):
            self.use(self._learner.learn(self.model, command))
        return [each.interpreted(self.model.grammar) for each in results]
