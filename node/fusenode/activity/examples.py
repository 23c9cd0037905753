"""Turns labelled clips into the training examples of each modality, and assigns them to folds.

An example is a run of windows with one label. The label describes the windows on average, so a
clip of a fall may also show the person standing before it.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fusenode.activity.classifier import clip_features
from fusenode.activity.features.windows import (
    DARK,
    MISSING,
    MODALITIES,
    OK,
    Clip,
    Features,
    during,
    most_common_condition,
    span_ns,
)
from fusenode.activity.parameters import CALIBRATION, WINDOWS
from fusenode.core.arrays import Floats, Ints
from fusenode.core.errors import InputError

log = logging.getLogger(__name__)

NEVER_HELD_OUT = -1


@dataclass(frozen=True)
class Examples:
    """The examples in which one modality is usable. Each array has a value for each of them."""

    trusted: Sequence[str]  # the sensor conditions that count as usable
    windows: Sequence[Sequence[Features]]
    numbers: Ints  # an example has the same number in both modalities
    truth: Ints  # the index of its label
    folds: Ints

    @cached_property
    def all_windows(self) -> list[Features]:
        return [window for each in self.windows for window in each]

    @cached_property
    def starts(self) -> Ints:
        """Where each example starts in `all_windows`, and where the last one ends."""
        return np.cumsum([0, *map(len, self.windows)])

    def means(self, rows: Floats) -> Floats:
        """Takes a row for each of `all_windows`, and returns the mean row of each example."""
        return np.asarray(np.add.reduceat(rows, self.starts[:-1]) / np.diff(self.starts)[:, None])

    def thinned(self, max_windows: int) -> "Examples":
        """Returns evenly spaced examples that have about `max_windows` at most."""
        kept = slice(None, None, len(self.all_windows) // max_windows + 1)
        return Examples(
            self.trusted, self.windows[kept], self.numbers[kept], self.truth[kept], self.folds[kept]
        )


def collect_examples(clips: Sequence[Clip], labels: Sequence[str]) -> dict[str, Examples]:
    """Returns the examples of each modality that is usable for every label."""
    pieces = [piece for clip in clips for piece in _pieces(clip)]
    truth, folds = np.array([labels.index(each.label) for each in pieces]), assign_folds(pieces)
    examples = {}
    for modality in MODALITIES:
        trusted = _normal_conditions(clips, modality)
        windows = [
            clip_features(each.observations, modality, trusted, WINDOWS.max_per_example)
            for each in pieces
        ]
        usable = np.flatnonzero([len(each) for each in windows])
        labels_without = set(labels) - {pieces[n].label for n in usable}
        if not labels_without:
            examples[modality] = Examples(
                trusted, [windows[n] for n in usable], usable, truth[usable], folds[usable]
            )
        elif len(labels_without) < len(labels):
            log.warning("ignoring %s, as no clip of %s has any", modality, min(labels_without))
        elif most_common_condition(clips[0].observations.get(modality, ())) == DARK:
            log.warning("ignoring video, as it is dark; if it is thermal, give --thermal")
    if not examples:
        raise InputError(
            "neither video nor sound is usable for every label; add clips of 1 s or more"
        )
    return examples


def assign_folds(clips: Sequence[Clip]) -> Ints:
    """Assigns each label's groups to the folds in turn, and returns each clip's fold.

    The clips of a label with only one group are never held out.
    """
    labels = sorted({clip.label for clip in clips})
    groups = {label: sorted({c.group for c in clips if c.label == label}) for label in labels}
    in_turn = dict.fromkeys(group for each in groups.values() if len(each) > 1 for group in each)
    fold_of = {group: n % CALIBRATION.folds for n, group in enumerate(in_turn)}
    return np.array(
        [fold_of[c.group] if len(groups[c.label]) > 1 else NEVER_HELD_OUT for c in clips]
    )


def _pieces(clip: Clip) -> list[Clip]:
    """Cuts a long clip into several examples."""
    first_ns, last_ns = span_ns(clip.observations)
    count = max((last_ns - first_ns) // WINDOWS.example_length_ns, 1)
    edges_ns = [first_ns + (last_ns + 1 - first_ns) * n // count for n in range(count + 1)]
    return [
        clip._replace(observations=during(clip.observations, *each)) for each in pairwise(edges_ns)
    ]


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
