"""Learns the network from features that occur together. It uses no labels.

For each layer, neighbouring features of every view are paired, and pairs that recur are preferred.
A constellation is two vertices and their binned relative pose. Each distinct constellation becomes
one vertex, and its occurrences give the mean and the spread of its potentials. Existing vertices
are reused and never changed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.network import MarkovNetwork
from fusenode.objects.hierarchy.observations import PointSet
from fusenode.objects.hierarchy.parameters import LEARNING


class _Occurrences(NamedTuple):
    view: Ints
    vertex: Ints
    pose: Floats

    def take(self, rows: np.ndarray) -> "_Occurrences":
        return _Occurrences._make(column[rows] for column in self)


def learn(
    network: MarkovNetwork, point_sets: Sequence[PointSet]
) -> tuple[MarkovNetwork, Ints, Floats]:
    """Returns the extended network, each view's top vertex, and that vertex's pose in the view."""
    network, primitives = _learn_primitives(network, np.vstack([e.appearance for e in point_sets]))
    seen = _Occurrences(
        np.repeat(np.arange(len(point_sets)), [len(e.points) for e in point_sets]),
        primitives,
        poses.facing(np.vstack([e.points for e in point_sets])),
    )
    tops = np.zeros(len(point_sets), np.int32)
    top_poses = np.zeros((len(point_sets), 7), np.float32)
    parts = _Occurrences(
        np.repeat(np.arange(len(point_sets)), [len(e.parts[0]) for e in point_sets]),
        *map(np.concatenate, zip(*(e.parts for e in point_sets), strict=True)),
    )
    layer = 0
    while True:
        joining = parts.take(network.layer[parts.vertex] == layer)
        seen = _Occurrences._make(map(np.concatenate, zip(seen, joining, strict=True)))
        is_top = np.bincount(seen.view)[seen.view] == 1
        tops[seen.view[is_top]] = seen.vertex[is_top]
        top_poses[seen.view[is_top]] = seen.pose[is_top]
        if is_top.all():
            return network, tops, top_poses
        layer += 1
        network, seen = _learn_compounds(network, seen.take(~is_top), layer)


def _learn_primitives(network: MarkovNetwork, appearance: Floats) -> tuple[MarkovNetwork, Ints]:
    """Assigns each observation to the nearest primitive, and clusters the rest into new ones."""
    vertex = np.full(len(appearance), -1)
    if len(network):
        known = scipy.spatial.KDTree(network.appearance[network.primitives])
        distance, nearest = known.query(appearance, distance_upper_bound=LEARNING.primitive_radius)
        vertex[np.isfinite(distance)] = network.primitives[nearest[np.isfinite(distance)]]
    means: list[Floats] = []
    left = np.flatnonzero(vertex < 0)
    while len(left):
        similar = (
            np.square(appearance[left] - appearance[left[0]]).sum(1) < LEARNING.primitive_radius**2
        )
        vertex[left[similar]] = len(network) + len(means)
        means.append(appearance[left[similar]].mean(0))
        left = left[~similar]
    rows = np.reshape(means, (len(means), appearance.shape[1]))
    return network.extended(len(rows), appearance=rows), vertex


def _learn_compounds(
    network: MarkovNetwork, seen: _Occurrences, layer: int
) -> tuple[MarkovNetwork, _Occurrences]:
    """Pairs the occurrences of one layer, and returns those of the resulting compounds."""
    pairs = _pair_neighbours(network, seen, layer)
    first, second = seen.pose[pairs[:, 0]], seen.pose[pairs[:, 1]]
    parent_pose = np.hstack([(first[:, :3] + second[:, :3]) / 2, first[:, 3:]])
    relative = poses.compose(poses.invert(parent_pose)[:, None], seen.pose[pairs])
    relative[relative[..., 3] < 0, 3:] *= -1  # q and -q are one rotation

    keys = _constellations(seen, pairs, layer)
    known = {network.key[v].tobytes(): int(v) for v in np.flatnonzero(network.layer == layer)}
    offset = len(network) - len(known)
    vertex = np.array([known.setdefault(key.tobytes(), offset + len(known)) for key in keys])

    new = vertex >= len(network)
    ids, example, member, counts = np.unique(vertex[new], True, True, True)
    mean = np.zeros((len(ids), 2, 7))
    np.add.at(mean, member, relative[new] / counts[member, None, None])
    mean[..., 3:] /= np.linalg.norm(mean[..., 3:], axis=-1, keepdims=True)
    scatter = np.square(relative[new] - mean[member])[:, 0, :3].sum(1)
    prior = LEARNING.min_spread + LEARNING.spread_per_distance * np.linalg.norm(
        mean[:, 0, :3], axis=1
    )
    network = network.extended(
        len(ids),
        layer=layer,
        spread=np.sqrt(prior**2 + np.bincount(member, scatter, len(ids)) / counts),
        key=keys[new][example],
        link=np.c_[ids.repeat(2), keys[new][example, :2].ravel()],
        link_pose=mean.reshape(-1, 7),
    )
    return network, _Occurrences(seen.view[pairs[:, 0]], vertex, parent_pose)


def _pair_neighbours(network: MarkovNetwork, seen: _Occurrences, layer: int) -> Ints:
    """Pairs all occurrences greedily, close and recurring pairs first. Returns (n / 2, 2) rows."""
    free = np.ones(len(seen.vertex), bool)
    positions = np.c_[seen.pose[:, :3], seen.view * 1e6]  # no pair spans two views
    known = network.key[network.layer == layer]
    taken, discounts = [], []
    while len(left := np.flatnonzero(free)):
        near = scipy.spatial.KDTree(positions[left]).query(
            positions[left], min(LEARNING.neighbours + 1, len(left))
        )[1]
        pairs = np.c_[left.repeat(near.shape[1]), left[near].ravel()]
        pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (np.ptp(seen.view[pairs], axis=1) == 0)]
        pairs = _in_vertex_order(seen, np.unique(np.sort(pairs, axis=1), axis=0))
        keys = np.vstack([_constellations(seen, pairs, layer), known])
        _, group, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        recurrence = np.log(counts[group.ravel()[: len(pairs)]])
        distance = np.linalg.norm(positions[pairs[:, 0]] - positions[pairs[:, 1]], axis=1)
        discount = 1 / (1 + LEARNING.recurrence_bonus * recurrence)
        order = np.argsort((distance + LEARNING.position_bin) * discount, kind="stable")
        for (a, b), share in zip(pairs[order].tolist(), discount[order].tolist(), strict=True):
            if free[a] and free[b]:
                free[a] = free[b] = False
                taken.append((a, b))
                discounts.append(share)
    pairs, discount = np.array(taken), np.array(discounts)
    for view in np.unique(seen.view):
        own = seen.view[pairs[:, 0]] == view
        pairs[own] = _swap_partners(pairs[own], discount[own], seen.pose[:, :3])
    return _in_vertex_order(seen, pairs)


def _swap_partners(pairs: Ints, discount: Floats, places: Floats) -> Ints:
    """Swaps partners between pairs while that makes them more compact.

    This is needed because the last pairs of a greedy pairing are often far apart.
    """
    places, local = places[pairs.ravel()], np.arange(pairs.size).reshape(-1, 2)
    gaps = np.square(places[:, None] - places).sum(2)
    while True:
        a, b = local.T
        cost = gaps[a, b] * discount**2
        swapped = [gaps[a][:, a] + gaps[b][:, b], gaps[a][:, b] + gaps[b][:, a]]
        gain = (cost[:, None] + cost - swapped) * (1 - np.eye(len(a)))
        side, i, j = np.unravel_index(gain.argmax(), gain.shape)
        if gain[side, i, j] < 0.01:
            return np.asarray(pairs.ravel()[local])
        local[i, 1], local[j, side] = local[j, side], local[i, 1]
        discount[[i, j]] = 1


def _in_vertex_order(seen: _Occurrences, pairs: Ints) -> Ints:
    return np.take_along_axis(pairs, np.argsort(seen.vertex[pairs], 1, kind="stable"), 1)


def _constellations(seen: _Occurrences, pairs: Ints, layer: int) -> Ints:
    """Returns each pair's key: its vertices, and the second's binned pose seen from the first."""
    relative = poses.compose(poses.invert(seen.pose[pairs[:, 0]]), seen.pose[pairs[:, 1]])
    relative[relative[:, 3] < 0, 3:] *= -1
    # A rotation moves the edge of a larger part further.
    rotation_bin = LEARNING.rotation_bin / 2**layer
    bins = np.rint(relative / np.repeat([LEARNING.position_bin, rotation_bin], [3, 4]))
    return np.asarray(np.c_[seen.vertex[pairs], bins], np.int32)
