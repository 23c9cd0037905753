"""Follows the observations with a sliding window, and cuts them into segments of one activity.

Each window votes for the labels and for "don't know". A segment ends where the votes for
something else have since outweighed its own by a margin (a CUSUM test), so a brief doubt
changes nothing, and the cut is dated back to where the change began.

The test has hysteresis. It takes windows below the threshold of uncertainty to end a "don't know",
but a label then extends, either way in time, over windows that are a little above it.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from fusenode.activity.classifier import Classifier, Tally, Verdict, tally_of
from fusenode.activity.features.evidence import MISSING, STEP_NS, WINDOW_NS, Observation, pool
from fusenode.activity.hypothesis import ActivityHypothesis, ModalityOpinion
from fusenode.core.arrays import Floats

_MARGIN, _ALLOWANCE = 3.5, 0.25  # in votes: in all, and for each window
_UNDECIDED_WINDOWS = 30
_MIN_SEGMENT_WINDOWS = WINDOW_NS // STEP_NS
_STRICT_AND_LENIENT = np.array([[1.0], [1.1]])  # where a vote is half "don't know", in thresholds
_SOFTNESS = 0.05  # in thresholds


class _Window(NamedTuple):
    end_ns: int
    tally: Tally
    votes: Floats  # (strict and lenient, labels and "don't know")
    conditions: Mapping[str, str]


class Segmenter:
    def __init__(
        self, classifier: Classifier, start_ns: int, *, whole: bool = False, first_id: int = 0
    ) -> None:
        """`whole` makes one segment of everything."""
        self._classifier, self._whole = classifier, whole
        self._observations: dict[str, deque[Observation]] = {m: deque() for m in classifier.heads}
        self.now_ns = self._window_end_ns = start_ns
        self._first_full_window_ns = start_ns + WINDOW_NS
        self.id = first_id - 1
        self._open(start_ns, [])

    def add(self, modality: str, observations: Iterable[Observation]) -> None:
        if modality in self._observations:
            self._observations[modality].extend(observations)

    def advance(self, now_ns: int) -> list[ActivityHypothesis]:
        self.now_ns = max(self.now_ns, now_ns)
        hypotheses = []
        while self._window_end_ns + STEP_NS <= self.now_ns:
            self._window_end_ns += STEP_NS
            self._slide(self._window_end_ns)
            if not self._whole and (cut := self._find_cut()) is not None:
                before, after = self._recent[:cut], self._recent[cut:]
                cut_ns = after[0].end_ns - WINDOW_NS // 2
                hypotheses.append(self._hypothesis(before, cut_ns, final=True))
                self._open(cut_ns, after)
            hypotheses.append(self._hypothesis(self._recent, self._window_end_ns, final=False))
        return hypotheses

    def finish(self) -> ActivityHypothesis:
        return self._hypothesis(self._recent, self.now_ns, final=True)

    def _open(self, start_ns: int, windows: list[_Window]) -> None:
        # Ids go by the time, so that they stay unique when a worker starts afresh.
        self.id, self._revision = max(self.id + 1, start_ns // 10**6), 0
        self._start_ns, self._recent = start_ns, windows
        self._settled = Tally()
        self._settled_votes = np.zeros((2, len(self._classifier.labels) + 1))

    def _slide(self, end_ns: int) -> None:
        heads, evidence = self._classifier.heads, {}
        for modality, stream in self._observations.items():
            while stream and stream[0].stamp_ns <= end_ns - WINDOW_NS:
                stream.popleft()
            evidence[modality] = pool(stream, end_ns, heads[modality].trusted)
        tally = tally_of(heads, {m: [e.features] for m, e in evidence.items() if e.features})
        conditions = {modality: each.condition for modality, each in evidence.items()}
        if end_ns <= self._first_full_window_ns:
            self._recent.clear()  # this one holds all they did; thresholds are set on full windows
        self._recent.append(
            _Window(end_ns, tally, _votes(self._classifier.judge(tally)), conditions)
        )
        if len(self._recent) > _UNDECIDED_WINDOWS:
            oldest = self._recent.pop(0)
            self._settled += oldest.tally
            self._settled_votes += oldest.votes

    def _find_cut(self) -> int | None:
        """The first of the recent windows that belongs to a new segment."""
        votes = np.stack([window.votes for window in self._recent], axis=1)
        strict, lenient = map(_leads, votes, self._settled_votes)
        if lenient[cut := int(lenient.argmax())] < _MARGIN:
            return None
        old = self._classifier.judge(_total(self._recent[:cut], self._settled))
        if old.label is None and strict.max() < _MARGIN:
            return None
        new = self._classifier.judge(_total(self._recent[cut:], Tally()))
        return cut if old.label != new.label else None

    def _hypothesis(
        self, windows: list[_Window], end_ns: int, *, final: bool
    ) -> ActivityHypothesis:
        tally, judge = _total(windows, self._settled), self._classifier.judge
        verdict = judge(tally)
        modalities = {
            modality: ModalityOpinion(
                **self._opinion(judge(tally.only(modality))),
                condition=windows[-1].conditions[modality] if windows else MISSING,
                weight=verdict.weights.get(modality, 0.0),
            )
            for modality in self._observations
        }
        self._revision += 1
        return ActivityHypothesis(
            **self._opinion(verdict),
            id=self.id,
            revision=self._revision - 1,
            final=final,
            start_ns=self._start_ns,
            end_ns=end_ns,
            confidence=float(verdict.probabilities.max()),
            modalities=modalities,
        )

    def _opinion(self, verdict: Verdict) -> dict[str, Any]:
        probabilities = zip(self._classifier.labels, verdict.probabilities.tolist(), strict=True)
        return {
            "label": verdict.label,
            "probabilities": dict(probabilities),
            "uncertainty": verdict.belief.bald,
            "threshold": verdict.known_up_to,
            "entropy": verdict.belief.entropy,
        }


def _total(windows: Iterable[_Window], start: Tally) -> Tally:
    return sum((window.tally for window in windows), start)


def _votes(verdict: Verdict) -> Floats:
    """One strict and one lenient vote, each shared among the labels and, last, "don't know"."""
    doubt = verdict.belief.bald / max(verdict.known_up_to, 1e-9)
    unknown = expit((doubt - _STRICT_AND_LENIENT) / _SOFTNESS)
    return np.hstack([verdict.probabilities * (1 - unknown), unknown])


def _leads(votes: Floats, earlier: Floats) -> Floats:
    """For a cut before each window: how far the winner after it leads the winner before it."""
    after = np.cumsum(votes[::-1], axis=0)[::-1]
    incumbent = (earlier + after[0] - after).argmax(axis=1)
    places = np.arange(len(votes))
    remaining = len(votes) - places
    leads = after.max(axis=1) - after[places, incumbent] - _ALLOWANCE * remaining
    leads[:_MIN_SEGMENT_WINDOWS] = 0
    # Any change blurs a window's length of windows, so "don't know" has to outlast that.
    unknown = after.argmax(axis=1) == votes.shape[1] - 1
    leads[unknown & (remaining <= _MIN_SEGMENT_WINDOWS)] = 0
    return np.asarray(leads)
