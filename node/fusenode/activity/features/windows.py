"""Defines the observations of each modality, and pools them over a time window."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fusenode.activity.parameters import WINDOWS
from fusenode.core.arrays import Floats

VIDEO, AUDIO = MODALITIES = ("video", "audio")
# The conditions that a sensor can be in.
OK, MISSING, DARK, FROZEN, SILENT, NOISY = "ok", "missing", "dark", "frozen", "silent", "noisy"
BACKGROUND = "_background"  # the label of examples in which nothing of interest happens


class Observation(NamedTuple):
    """The features of one picture, or of half a second of sound."""

    stamp_ns: int
    condition: str
    embedding: Floats | None  # the backbone's output; only some observations have one
    dynamics: Floats | None  # optical flow or sound modulation; None for the first picture
    action: Floats | None  # the person's movement, or the sound's texture; None with `dynamics`


Observations: TypeAlias = Mapping[str, Sequence[Observation]]  # by modality


class Clip(NamedTuple):
    """A labelled training clip."""

    label: str
    group: str  # clips from one recording share a group, and are held out together
    observations: Observations


class Features(NamedTuple):
    """The features of one window."""

    embedding: Floats  # the mean
    trend: Floats  # the last embedding minus the first, which shows the direction of change
    dynamics: Floats  # the mean
    action: Floats  # the mean, and then the early action minus the late, which shows the order


class PooledWindow(NamedTuple):
    """One modality's window. `features` is None if too few observations were usable."""

    condition: str
    features: Features | None = None


def pool_window(
    observations: Iterable[Observation], end_ns: int, trusted: Collection[str]
) -> PooledWindow:
    """Pools the observations in the window that ends at `end_ns` whose condition is trusted."""
    window = [each for each in observations if end_ns - WINDOWS.length_ns < each.stamp_ns <= end_ns]
    usable = [each for each in window if each.condition in trusted]
    embeddings = [each.embedding for each in usable if each.embedding is not None]
    dynamics = [each.dynamics for each in usable if each.dynamics is not None]
    if embeddings and dynamics and len(usable) >= WINDOWS.min_usable_share * len(window):
        trend = embeddings[-1] - embeddings[0]
        actions = np.array([each.action for each in usable if each.action is not None])
        earliness = np.cos(np.pi * (np.arange(len(actions), dtype=np.float32) + 0.5) / len(actions))
        features = Features(
            np.mean(embeddings, axis=0),
            trend,
            np.mean(dynamics, axis=0),
            np.append(actions.mean(axis=0), earliness @ actions / len(actions)),
        )
        return PooledWindow(most_common_condition(usable), features)
    return PooledWindow(
        most_common_condition([each for each in window if each.condition not in trusted])
    )


def most_common_condition(observations: Sequence[Observation]) -> str:
    counts = Counter(each.condition for each in observations)
    return counts.most_common(1)[0][0] if counts else MISSING


def during(observations: Observations, start_ns: float, end_ns: float) -> Observations:
    return {
        modality: [each for each in stream if start_ns <= each.stamp_ns < end_ns]
        for modality, stream in observations.items()
    }


def span_ns(observations: Observations) -> tuple[int, int]:
    """Returns the first and the last stamp, or zeros if there are no observations."""
    stamps_ns = [each.stamp_ns for stream in observations.values() for each in stream]
    return min(stamps_ns, default=0), max(stamps_ns, default=0)


def window_ends_ns(observations: Observations, max_count: int) -> list[int]:
    """Returns the ends of up to `max_count` windows in a clip, at least half a window apart."""
    start_ns, last_ns = span_ns(observations)
    first_ns = start_ns + WINDOWS.length_ns - 1
    gaps = min(2 * (last_ns - first_ns) // WINDOWS.length_ns, max_count - 1)
    if gaps < 1:
        return [last_ns]
    return [first_ns + (last_ns - first_ns) * n // gaps for n in range(gaps + 1)]
