"""Finds existing compounds in a new view, so that the view can share them.

Two views never give exactly the same points, so their constellations above the first layer seldom
fall into the same bin. Inference tolerates such differences, so it is used to find the matches.
"""

import numpy as np
import scipy

from fusenode.core.arrays import Floats
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.network import MarkovNetwork
from fusenode.objects.hierarchy.observations import (
    Observations,
    PointSet,
    farthest_points,
    indexed_scene,
    pose_coordinates,
)
from fusenode.objects.hierarchy.parameters import LEARNING
from fusenode.objects.hierarchy.propagation import Particles, Propagation


def with_reused_parts(
    network: MarkovNetwork, seen: PointSet, quality: Floats, most: int
) -> PointSet:
    """Describes a view by known compounds and further points, with up to `most` primitives."""
    without_reuse = farthest_points(seen.points, seen.appearance, quality, most)
    if not len(network):
        return without_reuse
    places = pose_coordinates(without_reuse.points)
    min_gap = LEARNING.reuse_min_gap * np.median(
        scipy.spatial.KDTree(places).query(places, 2)[0][:, 1]
    )
    found = _matching_compounds(network, seen)
    taken, rows = np.zeros((0, 6), np.float32), []
    for row, (vertex, pose) in enumerate(zip(found.vertex, found.pose, strict=True)):
        leaves = network.leaves_of(vertex)[1]
        if len(taken) + len(leaves) > LEARNING.reuse_max_fraction * len(without_reuse.points):
            continue
        points = np.c_[poses.apply(pose, leaves[:, :3]), poses.rotate(pose, leaves[:, 3:])]
        if (np.linalg.norm(pose_coordinates(points[:, None] - taken), axis=2) > min_gap).all():
            taken = np.vstack([taken, points])
            rows.append(row)
    rest = farthest_points(seen.points, seen.appearance, quality, most, taken)
    return rest._replace(parts=(found.vertex[rows], found.pose[rows]))


def _matching_compounds(network: MarkovNetwork, seen: PointSet) -> Particles:
    """Returns the compounds that fit at their taught size, ordered by size and then by fit."""
    count = len(seen.points)
    appearance, crowding = np.ascontiguousarray(seen.appearance[None]), np.zeros(count, np.float32)
    scene = indexed_scene(
        Observations(seen.points, appearance, np.ones(1, np.float32), crowding, 1, True)
    )
    beliefs = Propagation(
        network, scene._replace(rarity=np.full(len(network), LEARNING.reuse_rarity, np.float32))
    )
    found = beliefs.infer(
        np.flatnonzero(np.isin(network.layer, LEARNING.reuse_layers)),
        LEARNING.reuse_budget,
        np.arange(count),
    )
    beliefs.weigh(found, steps=1)
    found.pose[:, 3:] /= np.linalg.norm(found.pose[:, 3:], axis=1, keepdims=True)
    beliefs.weigh(found, steps=0)
    layer = network.layer[found.vertex]
    misfit = LEARNING.reuse_rarity - found.weight / 2.0**layer
    order = np.lexsort((misfit, -layer))
    return found.take(order[misfit[order] < LEARNING.reuse_max_misfit])
