"""Parses a new view with the compounds that the network already has, before any are added.

Two views never give quite the same points, so constellations above the first layer seldom fall
into one bin. Inference is tolerant of that: a compound that it finds in the view is taken as it is.
"""

import numpy as np
import scipy

from fusenode.core.arrays import Floats
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.learning import Exposure
from fusenode.objects.hierarchy.network import Network
from fusenode.objects.hierarchy.observations import (
    Observations,
    located,
    oriented_places,
    spread_out,
)
from fusenode.objects.hierarchy.propagation import Budget, Particles, Propagation

_LAYERS = (2, 3, 4, 5)
_RARITY = 8.0  # the same for all, so that a weight measures only the fit
_MISFIT = 1.5  # for each primitive, in log likelihood
_LARGEST_SHARE = 0.5  # of a view's primitives
_APART = 0.6  # between the primitives of two parts, as a share of the usual gap
_BUDGET = Budget(per_primitive=3, particles=2000, narrowing=0.5, regions=1)


def parsed(network: Network, seen: Exposure, merit: Floats, most: int) -> Exposure:
    """Up to `most` primitives' worth of all that is `seen`: known parts, and points between."""
    fresh = spread_out(seen.points, seen.appearance, merit, most)
    if not len(network):
        return fresh
    places = oriented_places(fresh.points)
    apart = _APART * np.median(scipy.spatial.KDTree(places).query(places, 2)[0][:, 1])
    found = _recognised(network, seen)
    taken, rows = np.zeros((0, 6), np.float32), []
    for row, (vertex, pose) in enumerate(zip(found.vertex, found.pose, strict=True)):
        leaves = network.leaves_of(vertex)[1]
        if len(taken) + len(leaves) > _LARGEST_SHARE * len(fresh.points):
            continue
        points = np.c_[poses.apply(pose, leaves[:, :3]), poses.rotate(pose, leaves[:, 3:])]
        if (np.linalg.norm(oriented_places(points[:, None] - taken), axis=2) > apart).all():
            taken = np.vstack([taken, points])
            rows.append(row)
    rest = spread_out(seen.points, seen.appearance, merit, most, taken)
    return rest._replace(parts=(found.vertex[rows], found.pose[rows]))


def _recognised(network: Network, seen: Exposure) -> Particles:
    """The compounds that fit at their own size: the largest first, and of those the best."""
    count = len(seen.points)
    appearance, crowding = np.ascontiguousarray(seen.appearance[None]), np.zeros(count, np.float32)
    scene = located(
        Observations(seen.points, appearance, np.ones(1, np.float32), crowding, 1, True)
    )
    beliefs = Propagation(
        network, scene._replace(rarity=np.full(len(network), _RARITY, np.float32))
    )
    found = beliefs.grown(
        np.flatnonzero(np.isin(network.layer, _LAYERS)), _BUDGET, np.arange(count)
    )
    beliefs.weigh(found, steps=1)
    found.pose[:, 3:] /= np.linalg.norm(found.pose[:, 3:], axis=1, keepdims=True)
    beliefs.weigh(found, steps=0)
    layer = network.layer[found.vertex]
    misfit = _RARITY - found.weight / 2.0**layer
    order = np.lexsort((misfit, -layer))
    return found.take(order[misfit[order] < _MISFIT])
