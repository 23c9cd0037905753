"""Holds the training clips as windows of features, and fits heads to any subset of them."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from fusenode.activity.bayesian.network import VariationalNetwork, fit_network
from fusenode.activity.classifier import Head, clip_features
from fusenode.activity.features.kernel_basis import fit_basis, parts_of
from fusenode.activity.features.windows import (
    MISSING,
    MODALITIES,
    OK,
    Clip,
    Features,
    most_common_condition,
)
from fusenode.activity.kernel_selection import KernelSettings, choose_settings
from fusenode.activity.parameters import CALIBRATION, WINDOWS
from fusenode.core.arrays import Floats, Ints
from fusenode.core.errors import InputError

log = logging.getLogger(__name__)


class TrainingSet:
    """The windows of each modality that is usable for every label.

    A clip is identified by its index in `clips`.
    """

    def __init__(self, clips: Sequence[Clip], labels: Sequence[str]) -> None:
        self.truth = np.array([labels.index(clip.label) for clip in clips])
        self._classes = len(labels)
        self._trusted = {m: _normal_conditions(clips, m) for m in MODALITIES}
        self._windows: dict[str, list[list[Features]]] = {}
        for modality, trusted in self._trusted.items():
            windows = [
                clip_features(c.observations, modality, trusted, WINDOWS.per_training_clip)
                for c in clips
            ]
            labels_without = set(labels) - {
                c.label for c, w in zip(clips, windows, strict=True) if w
            }
            if not labels_without:
                self._windows[modality] = windows
            elif len(labels_without) < len(labels):
                log.warning("ignoring %s, as no clip of %s has any", modality, min(labels_without))
        if not self._windows:
            raise InputError(
                "neither video nor sound is usable for every label; add clips of 1 s or more"
            )
        groups = np.unique([clip.group for clip in clips], return_inverse=True)[1]
        self.settings: dict[str, KernelSettings] = {}
        self._all_features: dict[str, list[Floats]] = {}
        for modality in self._windows:
            rows, clip = self._rows(modality, range(len(clips)))
            self.settings[modality] = choose_settings(rows, self.truth[clip], groups[clip])
            self._all_features[modality] = parts_of(rows)

    def fit_heads(
        self,
        chosen: Sequence[int],
        hidden: Sequence[int] = (),
        network_type: type[VariationalNetwork] = VariationalNetwork,
    ) -> dict[str, Head]:
        """Trains one head for each modality on the chosen clips."""
        heads = {}
        for modality, (kernel, gains) in self.settings.items():
            windows, clip = self._rows(modality, chosen)
            if not windows:
                continue
            basis, truth = fit_basis(windows, kernel), self.truth[clip]
            coordinates = basis.coordinates(windows)
            # Novelty says nothing about the label, so its weights must keep their prior.
            coordinates[:, -1] = 0
            weights = _balanced_weights(clip, truth)
            network = fit_network(coordinates, truth, weights, self._classes, hidden, network_type)
            heads[modality] = Head(modality, self._trusted[modality], basis, network.scaled(gains))
        return heads

    def windows(self, clip: int) -> Mapping[str, Sequence[Features]]:
        return {modality: windows[clip] for modality, windows in self._windows.items()}

    def look_alike(self, clip: int) -> Mapping[str, Sequence[Features]]:
        """Returns a synthetic unknown activity that resembles the clip.

        It keeps some of the clip's features, and takes each of the others from a random window.
        """
        # The more labels there are, the nearer an unknown activity comes to one of them.
        kept_share = min(
            CALIBRATION.look_alike_share_per_decade * np.log10(self._classes),
            CALIBRATION.max_look_alike_share,
        )
        rng, synthetic = np.random.default_rng(clip), {}
        for modality, windows in self.windows(clip).items():
            parts = self._all_features[modality]
            kept = [rng.permutation(p.shape[1]) < kept_share * p.shape[1] for p in parts]
            drawn = [p[rng.integers(len(p), size=p.shape[1]), range(p.shape[1])] for p in parts]
            synthetic[modality] = [Features(*map(np.where, kept, own, drawn)) for own in windows]
        return synthetic

    def _rows(self, modality: str, chosen: Sequence[int]) -> tuple[list[Features], Ints]:
        """Returns the chosen clips' windows, and the clip index of each window."""
        windows = self._windows[modality]
        clip = np.array([n for n in chosen for _ in windows[n]])
        return [window for n in chosen for window in windows[n]], clip


def _balanced_weights(clip: Ints, truth: Ints) -> Floats:
    """Returns window weights that give each label the same total, and a clip 1 on average."""
    weights = 1 / np.bincount(clip)[clip]
    by_label = np.bincount(truth, weights)
    return np.asarray(weights / by_label[truth] * by_label.mean(), np.float32)


def _normal_conditions(clips: Sequence[Clip], modality: str) -> list[str]:
    """Returns the sensor conditions to train on.

    A condition that all clips of a label share, such as "dark" for "lights off", is not a fault.
    """
    by_label: dict[str, set[str]] = {}
    for clip in clips:
        condition = most_common_condition(clip.observations.get(modality, ()))
        by_label.setdefault(clip.label, set()).add(condition)
    typical = {min(conditions) for conditions in by_label.values() if len(conditions) == 1}
    # the sensor was in the same condition in every clip
    if len(set.union(*by_label.values())) == 1:
        typical.clear()
    return sorted({OK, *typical} - {MISSING})
