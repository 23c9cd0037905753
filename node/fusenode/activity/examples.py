"""The training clips as windows of features, and the heads that any of them teach."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from fusenode.activity.bayesian.network import Method, fit_network
from fusenode.activity.bayesian.settings import Settings, choose_settings
from fusenode.activity.classifier import Head, clip_features
from fusenode.activity.features.basis import fit_basis, parts_of
from fusenode.activity.features.evidence import (
    MISSING,
    MODALITIES,
    OK,
    Clip,
    Features,
    commonest_condition,
)
from fusenode.core.arrays import Floats, Ints
from fusenode.core.errors import InputError

log = logging.getLogger(__name__)

_WINDOWS_PER_CLIP = 6
_LIKENESS_PER_DECADE, _MAX_LIKENESS = 0.45, 0.5  # shares of its features that a look-alike keeps


class Examples:
    """For each modality that every label has. Clips go by their place in the list."""

    def __init__(self, clips: Sequence[Clip], labels: Sequence[str]) -> None:
        self.truth = np.array([labels.index(clip.label) for clip in clips])
        self._classes = len(labels)
        self._trusted = {m: _normal_conditions(clips, m) for m in MODALITIES}
        self._windows: dict[str, list[list[Features]]] = {}
        for modality, trusted in self._trusted.items():
            windows = [
                clip_features(c.observations, modality, trusted, _WINDOWS_PER_CLIP) for c in clips
            ]
            lacking = set(labels) - {c.label for c, w in zip(clips, windows, strict=True) if w}
            if not lacking:
                self._windows[modality] = windows
            elif len(lacking) < len(labels):
                log.warning("ignoring %s, as no clip of %s has any", modality, min(lacking))
        if not self._windows:
            raise InputError(
                "neither video nor sound is usable for every label; add clips of 1 s or more"
            )
        groups = np.unique([clip.group for clip in clips], return_inverse=True)[1]
        self.settings: dict[str, Settings] = {}
        self._donors: dict[str, list[Floats]] = {}
        for modality in self._windows:
            rows, clip = self._rows(modality, range(len(clips)))
            self.settings[modality] = choose_settings(rows, self.truth[clip], groups[clip])
            self._donors[modality] = parts_of(rows)

    def fit_heads(
        self, chosen: Sequence[int], hidden: Sequence[int] = (), method: Method = "variational"
    ) -> dict[str, Head]:
        heads = {}
        for modality, (kernel, gains) in self.settings.items():
            windows, clip = self._rows(modality, chosen)
            if not windows:
                continue
            basis, truth = fit_basis(windows, kernel), self.truth[clip]
            coordinates = basis.coordinates(windows)
            coordinates[:, -1] = 0  # what novelty a training window has is no mark of its label
            weights = _balanced(clip, truth)
            network = fit_network(coordinates, truth, weights, self._classes, hidden, method)
            heads[modality] = Head(modality, self._trusted[modality], basis, network.scaled(gains))
        return heads

    def windows(self, clip: int) -> Mapping[str, Sequence[Features]]:
        return {modality: windows[clip] for modality, windows in self._windows.items()}

    def look_alike(self, clip: int) -> Mapping[str, Sequence[Features]]:
        """A stand-in for an unknown activity that resembles the clip: it has some of the clip's
        features, and each of the others from a window drawn at random."""
        # The more labels there are, the nearer an unknown activity comes to one of them.
        likeness = min(_LIKENESS_PER_DECADE * np.log10(self._classes), _MAX_LIKENESS)
        rng, stranger = np.random.default_rng(clip), {}
        for modality, windows in self.windows(clip).items():
            donors = self._donors[modality]
            kept = [rng.permutation(p.shape[1]) < likeness * p.shape[1] for p in donors]
            drawn = [p[rng.integers(len(p), size=p.shape[1]), range(p.shape[1])] for p in donors]
            stranger[modality] = [Features(*map(np.where, kept, own, drawn)) for own in windows]
        return stranger

    def _rows(self, modality: str, chosen: Sequence[int]) -> tuple[list[Features], Ints]:
        """The chosen clips' windows, and the clip of each."""
        windows = self._windows[modality]
        clip = np.array([n for n in chosen for _ in windows[n]])
        return [window for n in chosen for window in windows[n]], clip


def _balanced(clip: Ints, truth: Ints) -> Floats:
    """Weights by which a clip is one example on average, and each label counts the same."""
    weights = 1 / np.bincount(clip)[clip]
    by_label = np.bincount(truth, weights)
    return np.asarray(weights / by_label[truth] * by_label.mean(), np.float32)


def _normal_conditions(clips: Sequence[Clip], modality: str) -> list[str]:
    """A condition that marks all of a label's clips, as in "lights off", is no fault."""
    by_label: dict[str, set[str]] = {}
    for clip in clips:
        condition = commonest_condition(clip.observations.get(modality, ()))
        by_label.setdefault(clip.label, set()).add(condition)
    marks = {min(conditions) for conditions in by_label.values() if len(conditions) == 1}
    if len(set.union(*by_label.values())) == 1:  # a sensor that was dead throughout
        marks.clear()
    return sorted({OK, *marks} - {MISSING})
