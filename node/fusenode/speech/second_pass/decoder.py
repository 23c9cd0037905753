"""Runs both passes on a stream. The first gives the partial results, and the second the finals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.speech.decoding.decoder import AcceptedCommand, Decoder
from fusenode.speech.decoding.parameters import LIPS_DECIDE
from fusenode.speech.decoding.revisions import Revisions
from fusenode.speech.decoding.weighting import FrameScores
from fusenode.speech.frames import FRAME_NS
from fusenode.speech.hypothesis import Alternative, SpeechHypothesis, Word
from fusenode.speech.phone_models.mfcc import MfccStream
from fusenode.speech.phone_models.parameters import LEARNING
from fusenode.speech.phone_models.phone_model import PhoneModel
from fusenode.speech.second_pass.endpointing import Endpointer, Span
from fusenode.speech.second_pass.history import History
from fusenode.speech.second_pass.judging import (
    Candidate,
    HeardUtterance,
    Judge,
    Verdict,
    word_probabilities,
)
from fusenode.speech.second_pass.parameters import ENDPOINT, SEARCH
from fusenode.speech.second_pass.transcription import Sentence

_JITTER_FRAMES = 5  # an utterance's end may move this far without being judged again


class _Proposal(NamedTuple):
    """A sentence that the first pass has ended with, and then its alternatives."""

    sentences: list[Sentence]
    command: AcceptedCommand

    @property
    def span(self) -> Span:
        return Span(self.command.spans[0].start, self.command.spans[-1].end)


class _Judged(NamedTuple):
    """A verdict that stands unless the voice goes on."""

    verdict: Verdict
    span: Span
    first_frame: int  # of the sound that was judged


class TwoPassDecoder:
    """Has the interface of `Decoder`, but `record` must be given the sound before its scores.

    A command's words need a mean probability of strictness / (strictness + 1). So `strictness` is
    about the number of missed commands that are as bad as one false command.
    """

    def __init__(self, model: PhoneModel, strictness: float) -> None:
        grammar = self._grammar = model.grammar
        self._first = Decoder(grammar, model.network(), model.word_states, model.PARAMETERS, 0)
        self._judge = Judge(model)
        self._strictness = strictness
        self._min_probability = max(strictness / (strictness + 1), 0.02)
        self._revisions = Revisions()
        self.last_command: AcceptedCommand | None = None
        self.origin_ns = 0
        self._restart()

    def _restart(self) -> None:
        self._sound, self._features, self._audio_weights = History(), History(), History()
        self._streams = History(), History(), History()  # general, adapted and fused
        self._endpointer = Endpointer()
        self._proposal: _Proposal | None = None
        self._judged: _Judged | None = None
        self._published_end = self._spotted_end = 0  # frames

    @property
    def _now(self) -> int:
        return self._audio_weights.end

    def record(self, samples: Floats, features: Floats) -> None:
        """Keeps 16 kHz sound, and its features, which may lag behind it.

        Only the stream's last samples may end within a frame.
        """
        self._features.append(features)
        hop = MfccStream.hop
        self._sound.append(np.pad(samples, (0, -len(samples) % hop)).reshape(-1, hop))

    def advance(self, evidence: FrameScores) -> list[SpeechHypothesis]:
        self._remember(evidence)
        self._first.origin_ns = self.origin_ns
        results = self._follow(self._first.advance(evidence))
        if not (span := self._utterance()):
            return results + self._close(keep_frames=ENDPOINT.margin_frames)
        if self._now - span.start > ENDPOINT.max_frames:
            return results + self._close(keep_frames=ENDPOINT.context_frames)
        if self._now - span.end >= ENDPOINT.end_frames:
            return results + self._conclude(span, self._now - span.end)
        if self._now - span.end >= ENDPOINT.early_frames and self._has_long_sentence():
            self._verdict(span)
        return results + self._spot_in_long_speech(span)

    def finish(self) -> list[SpeechHypothesis]:
        results = self._follow(self._first.finish())
        if span := self._utterance():
            results += self._conclude(span, ENDPOINT.give_up_frames)
        return results + self.interrupt()

    def interrupt(self) -> list[SpeechHypothesis]:
        self._first.interrupt()
        self._restart()
        return self._revisions.withdraw()

    def _remember(self, evidence: FrameScores) -> None:
        general, adapted, count = evidence.audio[0], evidence.audio[-1], len(evidence.audio[0])
        self._endpointer.push(self._sound.between(self._now, self._now + count))
        self._audio_weights.append(np.full(count, evidence.audio_weight))
        fused = adapted if evidence.fused is None else evidence.fused
        for history, scores in zip(self._streams, (general, adapted, fused), strict=True):
            history.append(scores)
        oldest = self._endpointer.since - ENDPOINT.margin_frames
        self._sound.forget_before(oldest - ENDPOINT.talk_frames)
        for history in (self._features, self._audio_weights, *self._streams):
            history.forget_before(oldest)

    def _follow(self, hypotheses: Sequence[SpeechHypothesis]) -> list[SpeechHypothesis]:
        """Publishes the first pass's partial results, and keeps its finals as proposals."""
        results: list[SpeechHypothesis] = []
        for each in hypotheses:
            if each.is_command and (command := self._first.last_command):
                if self._is_for_the_lips_to_decide(each, command):
                    return results + self._publish_unjudged(each, command)
                texts = [each.text, *(other.text for other in each.alternatives)]
                sentences = [tuple(text.split()) for text in texts[: SEARCH.proposals]]
                self._proposal = _Proposal(sentences, command)
            elif each.words:
                results += self._revisions.publish(each)
        return results

    def _is_for_the_lips_to_decide(self, final: SpeechHypothesis, command: AcceptedCommand) -> bool:
        """In loud noise, Whisper hears less than the first pass does with the lips."""
        frames = command.spans[-1].end - command.spans[0].start
        is_clear = command.margin > self._strictness * LIPS_DECIDE.lead_per_frame * frames
        is_new = command.spans[0].start >= self._published_end
        return (
            final.audio_weight < 1
            and command.snr_db < LIPS_DECIDE.max_snr_db
            and is_clear
            and is_new
        )

    def _publish_unjudged(
        self, final: SpeechHypothesis, command: AcceptedCommand
    ) -> list[SpeechHypothesis]:
        self._published_end = command.spans[-1].end
        self._endpointer.exclude(Span(command.spans[0].start, self._published_end))
        return self._revisions.publish(final) + self._close(keep_frames=_JITTER_FRAMES)

    def _utterance(self) -> Span | None:
        heard = [self._first.sentence_frames, self._proposal and self._proposal.span]
        if self._judged:
            heard.append(self._judged.span)
        span = self._endpointer.utterance([Span(*each) for each in heard if each])
        if span and self._judged and self._judged.verdict.is_unfinished:
            return span._replace(start=min(span.start, self._judged.span.start))
        return span

    def _has_long_sentence(self) -> bool:
        words = self._first.leading_sentence
        return len(words) >= ENDPOINT.early_words and self._grammar.accepts(words)

    def _verdict(self, span: Span) -> _Judged:
        if not self._judged or span.end > self._judged.span.end + _JITTER_FRAMES:
            heard = self._with_margins(span)
            self._judged = _Judged(self._judge.judge(self._excerpt(heard)), span, heard.start)
            self._spotted_end = self._now
        return self._judged

    def _conclude(self, span: Span, pause_frames: int) -> list[SpeechHypothesis]:
        """Judges the utterance, and ends it once the pause is long enough for that verdict."""
        (candidates, _, is_unfinished, spotted), _, first_frame = self._verdict(span)
        if candidates and np.mean(word_probabilities(candidates)) >= self._min_probability:
            can_continue = self._judge.grammar.can_continue(candidates[0].sentence)
            if can_continue and pause_frames < ENDPOINT.open_end_frames:
                return []
            self._offer_for_learning(candidates)
            self._endpointer.exclude(span)
            return self._publish(candidates, first_frame) + self._close(
                keep_frames=pause_frames // 2
            )
        if spotted and spotted.phrase.probability >= self._min_probability:
            if spotted.can_continue and pause_frames < ENDPOINT.give_up_frames:
                return []
            return self._publish([spotted.phrase], first_frame) + self._close(
                keep_frames=pause_frames // 2
            )
        if is_unfinished or self._first.sentence_frames:
            needed_frames = ENDPOINT.give_up_frames
        else:
            needed_frames = ENDPOINT.join_frames
            self._endpointer.since = max(span.start, span.end - ENDPOINT.context_frames)
        return self._close(keep_frames=_JITTER_FRAMES) if pause_frames >= needed_frames else []

    def _spot_in_long_speech(self, span: Span) -> list[SpeechHypothesis]:
        waited_frames = self._now - max(span.start, self._spotted_end)
        if not self._grammar.always or waited_frames < ENDPOINT.spotting_period_frames:
            return []
        self._spotted_end, start = self._now, self._with_margins(span).start
        heard = Span(max(start, self._now - ENDPOINT.spotting_frames), self._now)
        spotted = self._judge.spot(self._excerpt(heard))
        if (
            not spotted
            or spotted.can_continue
            or spotted.phrase.probability < self._min_probability
        ):
            return []
        results = self._publish([spotted.phrase], heard.start)
        self._published_end = heard.end  # the HMMs may have placed the phrase too early
        return results

    def _with_margins(self, span: Span) -> Span:
        """What has been published is left out, so that nothing is published twice."""
        start = max(span.start - ENDPOINT.margin_frames, min(self._published_end, self._now - 1))
        return Span(start, max(min(span.end + ENDPOINT.margin_frames, self._now), start + 1))

    def _excerpt(self, span: Span) -> HeardUtterance:
        general, *others = (history.between(*span) for history in self._streams)
        pairs = zip([general, *others], others, strict=False)
        streams = [general, *(new for old, new in pairs if not np.array_equal(old, new))]
        proposals = self._first.leading_sentences[: SEARCH.proposals]
        if self._proposal and self._proposal.span.end > span.start:
            proposals = self._proposal.sentences + proposals
        loudness, before = self._endpointer.loudness(span), self._endpointer.talk_before(span)
        talk = self._sound.between(*before).ravel() if before else None
        samples, features = self._sound.between(*span), self._features.between(*span)
        return HeardUtterance(samples, features, streams, loudness, proposals, talk)

    def _offer_for_learning(self, candidates: Sequence[Candidate]) -> None:
        """Only an almost certain command is learned from, and only words that both passes heard."""
        sentence, probabilities = candidates[0].sentence, word_probabilities(candidates)
        if not self._proposal or np.mean(probabilities) < LEARNING.min_confidence:
            return
        (proposed, *_), command = self._proposal
        if len(proposed) == len(sentence):
            agreed = (np.array(proposed) == sentence) * np.minimum(
                probabilities, command.confidences
            )
            self.last_command = command._replace(confidences=agreed.tolist())

    def _close(self, keep_frames: int) -> list[SpeechHypothesis]:
        """Ends the utterance. The next one may begin within the last `keep_frames`."""
        self._endpointer.since = max(self._endpointer.since, self._now - keep_frames)
        self._proposal = self._judged = None
        return [] if self._first.sentence_frames else self._revisions.withdraw()

    def _publish(self, candidates: Sequence[Candidate], first_frame: int) -> list[SpeechHypothesis]:
        best, origin_ns = candidates[0], self.origin_ns + first_frame * FRAME_NS
        probabilities = word_probabilities(candidates)
        words = tuple(
            Word(
                word,
                origin_ns + span.start * FRAME_NS,
                origin_ns + span.end * FRAME_NS,
                round(probabilities[n], 3),
                stable=True,
            )
            for n, (word, span) in enumerate(zip(best.sentence, best.alignment.spans, strict=True))
        )
        self._published_end = first_frame + best.alignment.spans[-1].end
        weights = self._audio_weights.between(first_frame, self._published_end)
        self._first.abandon()
        final = SpeechHypothesis(
            id=0,
            revision=0,
            final=True,
            start_ns=words[0].start_ns,
            end_ns=words[-1].end_ns,
            confidence=round(best.probability, 3),
            words=words,
            alternatives=tuple(
                Alternative(" ".join(each.sentence), round(each.probability, 3))
                for each in candidates[1:]
            ),
            audio_weight=round(float(weights.mean()), 3) if best.alignment.stream else 1.0,
        )
        return self._revisions.publish(final)
