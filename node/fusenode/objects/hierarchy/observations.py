"""Local observations of a picture or a surface, and their preparation for the kernels."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.hierarchy import kernels
from fusenode.objects.hierarchy.kernels import IndexedScene
from fusenode.objects.hierarchy.network import MarkovNetwork
from fusenode.objects.hierarchy.parameters import INFERENCE

SPACING = 3.0  # between observations, in network units
_MAX_GRID_SIDE = 256


class Observations(NamedTuple):
    """Oriented points with a local appearance. `IndexedScene` describes the shared fields."""

    points: Floats  # (n, 6)
    appearance: Floats  # (scales, n, APPEARANCE_SIZE)
    scales: Floats
    crowding: Floats
    coverage: float  # the chance that a pose taken at random meets one of the points
    planar: bool


class PointSet(NamedTuple):
    """The points from which one view is learned.

    Together with the primitives of the reused parts, their number must be a power of two.
    """

    points: Floats  # (n, 6): positions and normals
    appearance: Floats  # (n, APPEARANCE_SIZE)
    # The existing compounds that the view reuses, and their poses.
    parts: tuple[Ints, Floats] = np.zeros(0, int), np.zeros((0, 7))


def indexed_scene(seen: Observations) -> IndexedScene:
    """Builds the grid that finds the point nearest to a position. It leaves `rarity` empty."""
    points = np.ascontiguousarray(seen.points, np.float32)
    extent = np.ptp(points[:, [1, 0, 2]], axis=0) if len(points) else np.zeros(3)
    shape = 2 ** np.ceil(np.log2(extent / SPACING + 8)).astype(int)
    shape = [*shape[:2], kernels.DIRECTIONS] if seen.planar else np.minimum(shape, _MAX_GRID_SIDE)
    nearest = np.zeros(shape, np.int32)
    kernels.index_points(points, _offsets(seen.planar), SPACING, seen.planar, nearest)
    none = np.zeros(0, np.float32)
    return IndexedScene(
        points, seen.appearance, seen.scales, seen.crowding, nearest, SPACING, seen.planar, none
    )


def scene_with_rarity(network: MarkovNetwork, seen: Observations) -> IndexedScene:
    """Indexes the observations, and estimates how rare each primitive is among them.

    A primitive that is common in this scene is weak evidence for an object.
    """
    sample = seen.appearance[
        len(seen.scales) // 2, :: len(seen.points) // INFERENCE.clutter_samples + 1
    ]
    distances = _squared_distances(network.appearance[network.primitives], sample)
    similarity = np.exp(-np.sqrt(np.abs(distances))).sum(1) / max(len(sample), 1)
    rarity = np.zeros(len(network), np.float32)
    rarity[network.primitives] = -np.log(
        INFERENCE.min_clutter_probability + seen.coverage * similarity
    )
    return indexed_scene(seen)._replace(rarity=rarity)


def best_matches(queries: Floats, candidates: Floats, count: int) -> Ints:
    """Returns (queries, count) rows of `candidates`: the nearest in each of `count` subsets."""
    count = min(count, len(candidates))
    rows = np.arange(len(candidates) // count * count).reshape(-1, count).T
    candidates = candidates[rows.ravel()]
    columns = np.vstack([-2 * candidates.T, np.square(candidates).sum(1)])
    padded = np.c_[queries, np.ones(len(queries), np.float32)]
    best = [
        (padded[start : start + 48] @ columns).reshape(-1, *rows.shape).argmin(2)
        for start in range(0, len(queries), 48)  # in blocks that stay in the cache
    ]
    return np.asarray(rows[np.arange(count), np.vstack(best)])


def farthest_points(
    points: Floats, appearance: Floats, quality: Floats, most: int, taken: Floats | None = None
) -> PointSet:
    """Selects points by farthest-point sampling, with distances weighted by `quality`.

    The selected points and those already `taken` number a power of two, up to `most`.
    """
    count = min(most, 1 << (len(points).bit_length() - 1))
    places, gaps = pose_coordinates(points), np.full(len(points), 1e9)
    if taken is not None and len(taken):
        count, gaps = (
            count - len(taken),
            scipy.spatial.KDTree(pose_coordinates(taken)).query(places)[0],
        )
    chosen = []
    for _ in range(count):
        chosen.append(int(np.argmax(gaps * quality)))
        gaps = np.minimum(gaps, np.linalg.norm(places - places[chosen[-1]], axis=1))
    return PointSet(points[chosen], appearance[chosen])


def pose_coordinates(points: Floats) -> Floats:
    """Scales the normals, so that one distance compares both position and direction."""
    return points * np.array([1, 1, 1, 4, 4, 4], np.float32)


def _squared_distances(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.square(a).sum(1)[:, None] - 2 * a @ b.T + np.square(b).sum(1))


@cache
def _offsets(planar: bool) -> Ints:
    """Returns the offsets of the grid cells around a point, farthest first."""
    offsets = np.argwhere(np.ones((5, 5, 5))) - 2
    offsets = offsets[offsets[:, 2] == 0] if planar else offsets
    lengths = np.square(offsets).sum(1)
    order = np.argsort(-lengths, kind="stable")
    return np.ascontiguousarray(offsets[order][lengths[order] <= 5])
