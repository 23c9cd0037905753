"""What the senses report, and how a window of it is pooled."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fusenode.core.arrays import Floats

VIDEO, AUDIO = MODALITIES = ("video", "audio")
OK, MISSING, DARK, FROZEN, SILENT, NOISY = "ok", "missing", "dark", "frozen", "silent", "noisy"

WINDOW_NS = 2_000_000_000
STEP_NS = 200_000_000
_MIN_USABLE_SHARE = 0.3


class Observation(NamedTuple):
    """One picture, or one hop of sound."""

    stamp_ns: int
    condition: str
    embedding: Floats | None  # the backbone's; not every picture gets one
    dynamics: Floats | None  # how things move; the first picture has none


Observations: TypeAlias = Mapping[str, Sequence[Observation]]  # by modality


class Clip(NamedTuple):
    label: str
    group: str  # clips that share a source; validation never parts them
    observations: Observations


class Features(NamedTuple):
    """Of one window."""

    embedding: Floats  # the mean
    trend: Floats  # the last embedding less the first: its sign tells forwards from backwards
    dynamics: Floats  # the mean


class Evidence(NamedTuple):
    """One modality over one window. It has no features unless its condition can be trusted."""

    condition: str
    features: Features | None = None


def pool(observations: Iterable[Observation], end_ns: int, trusted: Collection[str]) -> Evidence:
    """The window that ends at `end_ns`, less the observations in other conditions."""
    window = [each for each in observations if end_ns - WINDOW_NS < each.stamp_ns <= end_ns]
    usable = [each for each in window if each.condition in trusted]
    embeddings = [each.embedding for each in usable if each.embedding is not None]
    dynamics = [each.dynamics for each in usable if each.dynamics is not None]
    if embeddings and dynamics and len(usable) >= _MIN_USABLE_SHARE * len(window):
        trend = embeddings[-1] - embeddings[0]
        features = Features(np.mean(embeddings, axis=0), trend, np.mean(dynamics, axis=0))
        return Evidence(commonest_condition(usable), features)
    return Evidence(commonest_condition([each for each in window if each.condition not in trusted]))


def commonest_condition(observations: Sequence[Observation]) -> str:
    counts = Counter(each.condition for each in observations)
    return counts.most_common(1)[0][0] if counts else MISSING


def window_ends_ns(observations: Observations, most: int) -> list[int]:
    """Of up to `most` windows spread over a clip, half a window or more apart."""
    stamps_ns = [each.stamp_ns for stream in observations.values() for each in stream]
    if not stamps_ns:
        return []
    first_ns, last_ns = min(stamps_ns) + WINDOW_NS - 1, max(stamps_ns)
    gaps = min(2 * (last_ns - first_ns) // WINDOW_NS, most - 1)
    if gaps < 1:
        return [last_ns]
    return [first_ns + (last_ns - first_ns) * n // gaps for n in range(gaps + 1)]
