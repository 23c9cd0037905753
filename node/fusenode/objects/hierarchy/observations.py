"""From oriented points with a local appearance to the densities of the primitives."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.hierarchy import kernels
from fusenode.objects.hierarchy.kernels import Scene
from fusenode.objects.hierarchy.learning import Exposure
from fusenode.objects.hierarchy.network import Network

SPACING = 3.0  # between observations, in network units
_LARGEST_GRID = 256
_CLUTTER_SAMPLES = 256
_LEAST_CHANCE = 3e-4


class Observations(NamedTuple):
    points: Floats  # (n, 6)
    appearance: Floats  # (scales, n, APPEARANCE_SIZE)
    scales: Floats
    crowding: Floats
    coverage: float  # the chance that a pose taken at random meets one of the points
    planar: bool


def located(seen: Observations) -> Scene:
    """Indexed by place, but with no rarities yet."""
    points = np.ascontiguousarray(seen.points, np.float32)
    extent = np.ptp(points[:, [1, 0, 2]], axis=0) if len(points) else np.zeros(3)
    shape = 2 ** np.ceil(np.log2(extent / SPACING + 8)).astype(int)
    shape = [*shape[:2], kernels.DIRECTIONS] if seen.planar else np.minimum(shape, _LARGEST_GRID)
    nearest = np.zeros(shape, np.int32)
    kernels.paint(points, _offsets(seen.planar), SPACING, seen.planar, nearest)
    none = np.zeros(0, np.float32)
    return Scene(
        points, seen.appearance, seen.scales, seen.crowding, nearest, SPACING, seen.planar, none
    )


def scene_of(network: Network, seen: Observations) -> Scene:
    """What is common in this scene is weak evidence in it."""
    sample = seen.appearance[len(seen.scales) // 2, :: len(seen.points) // _CLUTTER_SAMPLES + 1]
    unlike = _squared_distances(network.appearance[network.primitives], sample)
    likeness = np.exp(-np.sqrt(np.abs(unlike))).sum(1) / max(len(sample), 1)
    rarity = np.zeros(len(network), np.float32)
    rarity[network.primitives] = -np.log(_LEAST_CHANCE + seen.coverage * likeness)
    return located(seen)._replace(rarity=rarity)


def best_matches(wanted: Floats, offered: Floats, count: int) -> Ints:
    """(wanted, count) rows of `offered`: the most alike from each of `count` interleaved sets."""
    count = min(count, len(offered))
    rows = np.arange(len(offered) // count * count).reshape(-1, count).T
    offered = offered[rows.ravel()]
    columns = np.vstack([-2 * offered.T, np.square(offered).sum(1)])
    padded = np.c_[wanted, np.ones(len(wanted), np.float32)]
    best = [
        (padded[start : start + 48] @ columns).reshape(-1, *rows.shape).argmin(2)
        for start in range(0, len(wanted), 48)  # in blocks that stay in the cache
    ]
    return np.asarray(rows[np.arange(count), np.vstack(best)])


def spread_out(
    points: Floats, appearance: Floats, merit: Floats, most: int, taken: Floats | None = None
) -> Exposure:
    """Points of merit, far from each other and from those `taken`: a power of two in all."""
    count = min(most, 1 << (len(points).bit_length() - 1))
    places, gaps = oriented_places(points), np.full(len(points), 1e9)
    if taken is not None and len(taken):
        count, gaps = (
            count - len(taken),
            scipy.spatial.KDTree(oriented_places(taken)).query(places)[0],
        )
    chosen = []
    for _ in range(count):
        chosen.append(int(np.argmax(gaps * merit)))
        gaps = np.minimum(gaps, np.linalg.norm(places - places[chosen[-1]], axis=1))
    return Exposure(points[chosen], appearance[chosen])


def oriented_places(points: Floats) -> Floats:
    """Far apart if the points are, in place or in direction."""
    return points * np.array([1, 1, 1, 4, 4, 4], np.float32)


def _squared_distances(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.square(a).sum(1)[:, None] - 2 * a @ b.T + np.square(b).sum(1))


@cache
def _offsets(planar: bool) -> Ints:
    offsets = np.argwhere(np.ones((5, 5, 5))) - 2
    offsets = offsets[offsets[:, 2] == 0] if planar else offsets
    lengths = np.square(offsets).sum(1)
    order = np.argsort(-lengths, kind="stable")
    return np.ascontiguousarray(offsets[order][lengths[order] <= 5])
