"""Slides a window over the observations, and cuts the stream into segments of one activity.

Each window has one vote, which it divides among the labels and "don't know". A segment ends when
the votes for another answer exceed the votes for its own by a margin (a CUSUM test). The cut is
placed where the change began, and a brief doubt causes no cut.

The test has hysteresis, so each window votes twice. The strict vote uses the uncertainty
threshold, and only it can end a "don't know". The lenient vote uses a slightly higher threshold,
and decides how far a label extends.

A segment also favours the label that it has shown so far, in three ways.

- Another label must also win the test when the old label's odds are multiplied in each vote. An
  activity that lies between two labels is then not cut each time that the leader changes.
- The label stays while the segment's uncertainty is below the lenient threshold.
- Until a cut is made, the windows of the next activity count for the open segment. So the segment
  repeats its last opinion for a few seconds, before it accepts another. A final hypothesis is
  never held in this way.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from fusenode.activity.classifier import Classification, Classifier, LogitSums, sum_logits
from fusenode.activity.features.windows import MISSING, Observation, pool_window
from fusenode.activity.hypothesis import ActivityHypothesis, ModalityOpinion
from fusenode.activity.parameters import SEGMENTS, WINDOWS
from fusenode.core.arrays import Floats

_MIN_SEGMENT_WINDOWS = WINDOWS.length_ns // WINDOWS.step_ns
_STRICT_AND_LENIENT = np.array([[1.0], [SEGMENTS.lenient_threshold]])


class _Window(NamedTuple):
    end_ns: int
    logit_sums: LogitSums
    votes: Floats  # (strict and lenient, labels and "don't know")
    conditions: Mapping[str, str]


class _Verdict(NamedTuple):
    """The classification of a segment at one moment, with its evidence."""

    logit_sums: LogitSums
    classification: Classification
    end_ns: int


class Segmenter:
    """Segments one unbroken stream. With `whole`, it never cuts."""

    def __init__(
        self, classifier: Classifier, start_ns: int, *, whole: bool = False, first_id: int = 0
    ) -> None:
        self._classifier, self._whole = classifier, whole
        self._observations: dict[str, deque[Observation]] = {m: deque() for m in classifier.heads}
        self.now_ns = self._window_end_ns = start_ns
        self._first_full_window_ns = start_ns + WINDOWS.length_ns
        self.id = first_id - 1
        self._open(start_ns, [])

    def add(self, modality: str, observations: Iterable[Observation]) -> None:
        if modality in self._observations:
            self._observations[modality].extend(observations)

    def advance(self, now_ns: int) -> list[ActivityHypothesis]:
        """Classifies each window that ends by `now_ns`, and returns the new hypotheses."""
        self.now_ns = max(self.now_ns, now_ns)
        hypotheses = []
        while self._window_end_ns + WINDOWS.step_ns <= self.now_ns:
            self._window_end_ns += WINDOWS.step_ns
            self._slide(self._window_end_ns)
            if not self._whole and (cut := self._find_cut()) is not None:
                before, after = self._recent[:cut], self._recent[cut:]
                cut_ns = after[0].end_ns - WINDOWS.length_ns // 2
                hypotheses.append(self._hypothesis(before, cut_ns, final=True))
                self._open(
                    cut_ns, _without_overlap(after) if self._classifier.steadies_labels else after
                )
            hypotheses.append(self._hypothesis(self._recent, self._window_end_ns, final=False))
        return hypotheses

    def finish(self) -> ActivityHypothesis:
        return self._hypothesis(self._recent, self.now_ns, final=True)

    def _open(self, start_ns: int, windows: list[_Window]) -> None:
        # Ids are based on the time, so that they stay unique when a worker restarts.
        self.id, self._revision = max(self.id + 1, start_ns // 10**6), 0
        self._start_ns, self._recent = start_ns, windows
        self._settled = LogitSums()
        self._shown: _Verdict | None = None  # the last one, if it gave a label
        self._settled_votes = np.zeros((2, len(self._classifier.labels) + 1))

    def _slide(self, end_ns: int) -> None:
        """Classifies the next window. Windows too old for a cut are summed into `_settled`."""
        heads, evidence = self._classifier.heads, {}
        for modality, stream in self._observations.items():
            while stream and stream[0].stamp_ns <= end_ns - WINDOWS.length_ns:
                stream.popleft()
            evidence[modality] = pool_window(stream, end_ns, heads[modality].trusted)
        logit_sums = sum_logits(heads, {m: [e.features] for m, e in evidence.items() if e.features})
        conditions = {modality: each.condition for modality, each in evidence.items()}
        if end_ns <= self._first_full_window_ns:
            # The earlier windows were incomplete, and this one contains all of their data.
            self._recent.clear()
        self._recent.append(
            _Window(end_ns, logit_sums, _votes(self._classifier.classify(logit_sums)), conditions)
        )
        if len(self._recent) > SEGMENTS.undecided_windows:
            oldest = self._recent.pop(0)
            self._settled += oldest.logit_sums
            self._settled_votes += oldest.votes

    def _find_cut(self) -> int | None:
        """Returns the index in `_recent` at which a new segment begins, if one does."""
        votes = np.stack([window.votes for window in self._recent], axis=1)
        strict, lenient = map(_leads, votes, self._settled_votes)
        if lenient[cut := int(lenient.argmax())] < SEGMENTS.margin:
            return None
        old = self._classifier.classify(_total(self._recent[:cut], self._settled))
        if old.label is None and strict.max() < SEGMENTS.margin:
            return None
        new = self._classifier.classify(_total(self._recent[cut:], LogitSums()))
        if old.label and new.label and self._classifier.steadies_labels:
            biased = _favouring(old.distribution.best, votes[1])
            if _leads(biased, self._settled_votes[1]).max() < SEGMENTS.margin:
                return None
        return cut if old.label != new.label else None

    def _verdict(self, windows: list[_Window], end_ns: int, *, final: bool) -> _Verdict:
        """Classifies the segment, and favours the label that it has shown so far."""
        logit_sums, classify = _total(windows, self._settled), self._classifier.classify
        classification, shown = classify(logit_sums), self._shown
        if shown and classification.label != shown.classification.label:
            lenient = classify(logit_sums, SEGMENTS.lenient_threshold)
            is_held = shown.end_ns >= max(self._first_full_window_ns, end_ns - SEGMENTS.held_ns)
            if lenient.label == shown.classification.label and not self._whole:
                classification = lenient
            elif is_held and not final:
                return shown
        verdict = _Verdict(logit_sums, classification, end_ns)
        self._shown = verdict if classification.label and self._classifier.steadies_labels else None
        return verdict

    def _hypothesis(
        self, windows: list[_Window], end_ns: int, *, final: bool
    ) -> ActivityHypothesis:
        logit_sums, classification, _ = self._verdict(windows, end_ns, final=final)
        modalities = {
            modality: ModalityOpinion(
                **self._opinion(self._classifier.classify(logit_sums.only(modality))),
                condition=windows[-1].conditions[modality] if windows else MISSING,
                weight=classification.weights.get(modality, 0.0),
            )
            for modality in self._observations
        }
        self._revision += 1
        return ActivityHypothesis(
            **self._opinion(classification),
            id=self.id,
            revision=self._revision - 1,
            final=final,
            start_ns=self._start_ns,
            end_ns=end_ns,
            confidence=float(classification.probabilities.max()),
            modalities=modalities,
        )

    def _opinion(self, classification: Classification) -> dict[str, Any]:
        probabilities = zip(
            self._classifier.labels, classification.probabilities.tolist(), strict=True
        )
        return {
            "label": classification.label,
            "probabilities": dict(probabilities),
            "uncertainty": classification.uncertainty,
            "threshold": classification.known_up_to,
            "entropy": classification.distribution.entropy,
        }


def _total(windows: Iterable[_Window], start: LogitSums) -> LogitSums:
    return sum((window.logit_sums for window in windows), start)


def _without_overlap(windows: list[_Window]) -> list[_Window]:
    """Drops the evidence of the first windows after a cut, which also show the old activity."""
    count = min(_MIN_SEGMENT_WINDOWS // 2, len(windows) - 1)
    return [each._replace(logit_sums=LogitSums()) for each in windows[:count]] + windows[count:]


def _votes(classification: Classification) -> Floats:
    """Returns the strict and the lenient vote. The last column is "don't know"."""
    relative_bald = classification.uncertainty / max(classification.known_up_to, 1e-9)
    unknown = expit((relative_bald - _STRICT_AND_LENIENT) / SEGMENTS.softness)
    return np.hstack([classification.probabilities * (1 - unknown), unknown])


def _favouring(label: int, votes: Floats) -> Floats:
    """Multiplies one label's odds in each vote. The share of "don't know" stays the same."""
    known, unknown = votes[:, :-1].copy(), votes[:, -1:]
    known[:, label] *= SEGMENTS.own_label_odds
    return np.hstack([known * (1 - unknown) / (known.sum(axis=1, keepdims=True) + 1e-12), unknown])


def _leads(votes: Floats, earlier: Floats) -> Floats:
    """For a cut before each window, returns the later winner's lead over the earlier winner.

    Both are counted in the votes after the cut. `earlier` sums the segment's older votes.
    """
    after = np.cumsum(votes[::-1], axis=0)[::-1]
    earlier_winner = (earlier + after[0] - after).argmax(axis=1)
    places = np.arange(len(votes))
    remaining = len(votes) - places
    leads = after.max(axis=1) - after[places, earlier_winner] - SEGMENTS.allowance * remaining
    leads[:_MIN_SEGMENT_WINDOWS] = 0
    # Windows that span a change are uncertain, so "don't know" must last longer than those.
    unknown = after.argmax(axis=1) == votes.shape[1] - 1
    leads[unknown & (remaining <= _MIN_SEGMENT_WINDOWS)] = 0
    return np.asarray(leads)
