"""Grows the network from what co-occurs. It sees no label, and serves pictures and shapes alike.

Each layer pairs off the neighbouring features of every exposure, preferring constellations that
recur. A constellation becomes one vertex, however many exposures show it, and its occurrences
give the potentials. What the network already holds is reused and never changed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from fusenode.core.arrays import Floats, Ints
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.network import Network

_SAME_APPEARANCE = 1.6  # the radius of a primitive, in appearance
_SAME_PLACE = 3.0  # the size of a bin of the co-occurrence histogram, in network units
_NEIGHBOURS = 4
_RECURRENCE_BONUS = 0.6
_LEAST_SPREAD, _SPREAD_PER_DISTANCE = 0.8, 0.04


class Exposure(NamedTuple):
    """One view's local observations. With its parts' primitives, they number a power of two."""

    points: Floats  # (n, 6): positions and normals
    appearance: Floats  # (n, APPEARANCE_SIZE)
    # Known vertices, and their poses.
    parts: tuple[Ints, Floats] = np.zeros(0, int), np.zeros((0, 7))


class _Occurrences(NamedTuple):
    exposure: Ints
    vertex: Ints
    pose: Floats

    def take(self, rows: np.ndarray) -> "_Occurrences":
        return _Occurrences._make(column[rows] for column in self)


def learn(network: Network, exposures: Sequence[Exposure]) -> tuple[Network, Ints, Floats]:
    """The grown network; and for each exposure its top vertex, and that vertex's pose in it."""
    network, primitives = _learn_primitives(network, np.vstack([e.appearance for e in exposures]))
    seen = _Occurrences(
        np.repeat(np.arange(len(exposures)), [len(e.points) for e in exposures]),
        primitives,
        poses.facing(np.vstack([e.points for e in exposures])),
    )
    tops, top_poses = np.zeros(len(exposures), np.int32), np.zeros((len(exposures), 7), np.float32)
    parts = _Occurrences(
        np.repeat(np.arange(len(exposures)), [len(e.parts[0]) for e in exposures]),
        *map(np.concatenate, zip(*(e.parts for e in exposures), strict=True)),
    )
    layer = 0
    while True:
        joining = parts.take(network.layer[parts.vertex] == layer)
        seen = _Occurrences._make(map(np.concatenate, zip(seen, joining, strict=True)))
        whole = np.bincount(seen.exposure)[seen.exposure] == 1
        tops[seen.exposure[whole]] = seen.vertex[whole]
        top_poses[seen.exposure[whole]] = seen.pose[whole]
        if whole.all():
            return network, tops, top_poses
        layer += 1
        network, seen = _learn_compounds(network, seen.take(~whole), layer)


def _learn_primitives(network: Network, appearance: Floats) -> tuple[Network, Ints]:
    """An observation that no primitive accounts for founds one, with those that look like it."""
    vertex = np.full(len(appearance), -1)
    if len(network):
        known = scipy.spatial.KDTree(network.appearance[network.primitives])
        distance, nearest = known.query(appearance, distance_upper_bound=_SAME_APPEARANCE)
        vertex[np.isfinite(distance)] = network.primitives[nearest[np.isfinite(distance)]]
    means: list[Floats] = []
    left = np.flatnonzero(vertex < 0)
    while len(left):
        alike = np.square(appearance[left] - appearance[left[0]]).sum(1) < _SAME_APPEARANCE**2
        vertex[left[alike]] = len(network) + len(means)
        means.append(appearance[left[alike]].mean(0))
        left = left[~alike]
    rows = np.reshape(means, (len(means), appearance.shape[1]))
    return network.extended(len(rows), appearance=rows), vertex


def _learn_compounds(
    network: Network, seen: _Occurrences, layer: int
) -> tuple[Network, _Occurrences]:
    pairs = _pair_off(network, seen, layer)
    first, second = seen.pose[pairs[:, 0]], seen.pose[pairs[:, 1]]
    between = np.hstack([(first[:, :3] + second[:, :3]) / 2, first[:, 3:]])
    relative = poses.compose(poses.invert(between)[:, None], seen.pose[pairs])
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
    prior = _LEAST_SPREAD + _SPREAD_PER_DISTANCE * np.linalg.norm(mean[:, 0, :3], axis=1)
    network = network.extended(
        len(ids),
        layer=layer,
        spread=np.sqrt(prior**2 + np.bincount(member, scatter, len(ids)) / counts),
        key=keys[new][example],
        link=np.c_[ids.repeat(2), keys[new][example, :2].ravel()],
        link_pose=mean.reshape(-1, 7),
    )
    return network, _Occurrences(seen.exposure[pairs[:, 0]], vertex, between)


def _pair_off(network: Network, seen: _Occurrences, layer: int) -> Ints:
    """(n / 2, 2) occurrences: the closest and most often recurring pairs are taken first."""
    free = np.ones(len(seen.vertex), bool)
    apart = np.c_[seen.pose[:, :3], seen.exposure * 1e6]  # no pair spans two exposures
    known = network.key[network.layer == layer]
    taken, discounts = [], []
    while len(left := np.flatnonzero(free)):
        near = scipy.spatial.KDTree(apart[left]).query(
            apart[left], min(_NEIGHBOURS + 1, len(left))
        )[1]
        pairs = np.c_[left.repeat(near.shape[1]), left[near].ravel()]
        pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & (np.ptp(seen.exposure[pairs], axis=1) == 0)]
        pairs = _in_vertex_order(seen, np.unique(np.sort(pairs, axis=1), axis=0))
        keys = np.vstack([_constellations(seen, pairs, layer), known])
        _, kind, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
        recurrence = np.log(counts[kind.ravel()[: len(pairs)]])
        distance = np.linalg.norm(apart[pairs[:, 0]] - apart[pairs[:, 1]], axis=1)
        discount = 1 / (1 + _RECURRENCE_BONUS * recurrence)
        order = np.argsort((distance + _SAME_PLACE) * discount, kind="stable")
        for (a, b), share in zip(pairs[order].tolist(), discount[order].tolist(), strict=True):
            if free[a] and free[b]:
                free[a] = free[b] = False
                taken.append((a, b))
                discounts.append(share)
    pairs, discount = np.array(taken), np.array(discounts)
    for exposure in np.unique(seen.exposure):
        own = seen.exposure[pairs[:, 0]] == exposure
        pairs[own] = _untangled(pairs[own], discount[own], seen.pose[:, :3])
    return _in_vertex_order(seen, pairs)


def _untangled(pairs: Ints, discount: Floats, places: Floats) -> Ints:
    """Greed leaves stragglers far apart. Pairs swap partners while that makes them more compact."""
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
    """Each pair's bin: its two vertices, and the second's rounded pose in the first's frame."""
    relative = poses.compose(poses.invert(seen.pose[pairs[:, 0]]), seen.pose[pairs[:, 1]])
    relative[relative[:, 3] < 0, 3:] *= -1
    same_turn = 0.3 / 2**layer  # a larger part's rim moves further when it turns
    bins = np.rint(relative / np.repeat([_SAME_PLACE, same_turn], [3, 4]))
    return np.asarray(np.c_[seen.vertex[pairs], bins], np.int32)
