"""Turns a picture's patches into votes, and the votes into peaks.

For each patch, a perceptron gives the probability of each label, and the geometry of the object
that the patch lies on. The patch votes for that object's centre. Its weight is its probability
times its share of the object's area, so a peak's strength is the fraction of an object that is
seen, recognised, and in the right arrangement.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.boxes import Box
from fusenode.objects.patches.backbone import SIDE_MULTIPLE, STRIDE, Backbone
from fusenode.objects.patches.parameters import VOTING
from fusenode.objects.patches.perceptron import activations, softmax

# The perceptron's first outputs are the offset to the centre (2), the log of the width and the
# height (2), the log of the area's square root, and the angle. The lengths are in units of LENGTH.
GEOMETRY, LENGTH = 6, 64


class Role(IntEnum):
    """How a label was taught, which decides how it is found. The numbers are stored."""

    CLOSE_UP = 0  # the hierarchy proposes it, and the votes check it or else search for it
    FRAMED = 1  # the votes propose it too, upright
    CATEGORY = 2  # only the votes propose it, at any angle


class Peak(NamedTuple):
    """A place where the votes for one label agree."""

    label: int  # its number in the model
    strength: float
    centre: Floats
    extent: Floats  # the width and the height, before the rotation
    angle: float  # clockwise, in radians

    @property
    def box(self) -> Box:
        """The upright box around the rotated object, which is taken to be an ellipse."""
        cosine, sine = math.cos(self.angle), math.sin(self.angle)
        extent = np.hypot(cosine * self.extent, sine * self.extent[::-1])
        return tuple(np.r_[self.centre - extent / 2, extent].tolist())


@dataclass(frozen=True, eq=False)
class Voter:
    """What one training run taught the patches.

    Attributes:
        layers: The perceptron. After the geometry, it scores the background and each label.
        labels: The number in the model of each of those labels.
        roles: The `Role` of each.
        views: The model's views that were taught in that run.
        is_grey: Whether the examples had no colour, so that it is ignored.
        close_up_zoom: The factor by which a picture is shrunk to search it for close-ups.
    """

    layers: tuple[Floats, ...]
    labels: Ints
    roles: Ints
    views: Ints
    is_grey: bool
    close_up_zoom: float

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the arrays under their names in the stored model."""
        named: dict[str, np.ndarray] = {f"layer{n}": layer for n, layer in enumerate(self.layers)}
        named |= {"labels": self.labels, "roles": self.roles, "views": self.views}
        return named | {
            "is_grey": np.array(self.is_grey),
            "close_up_zoom": np.array(self.close_up_zoom),
        }

    @classmethod
    def from_arrays(cls, named: dict[str, np.ndarray], view_labels: Ints) -> "Voter":
        """The inverse of `arrays`. Raises ValueError or LookupError if they do not fit together."""
        layers = tuple(named[f"layer{n}"] for n in range(sum("layer" in name for name in named)))
        labels, roles, views = (named[name] for name in ("labels", "roles", "views"))
        outputs = activations(layers, np.zeros((1, len(layers[0]) - 1)))[-1].shape[1]
        zoom = float(named["close_up_zoom"])
        fits = (
            0 < zoom <= 1 and outputs == GEOMETRY + 1 + len(labels) and labels.shape == roles.shape
        )
        if not (fits and {*view_labels[views]} == {*labels} and {*roles} <= {*Role}):
            raise ValueError("the voter's arrays do not fit together")
        return cls(layers, labels, roles, views, bool(named["is_grey"]), zoom)

    def role_of(self, label: int) -> Role:
        return Role(self.roles[self.labels.tolist().index(label)])

    def peaks(self, patches: "Patches", wanted: np.ndarray) -> Iterator[Peak]:
        """Yields the peaks of the labels that the mask `wanted` selects from `labels`."""
        places, outputs = [], []
        for place, features in patches.described(grey=self.is_grey):
            places.append(place)
            outputs.append(activations(self.layers, features)[-1])
        place, (geometry, scores) = np.vstack(places), np.hsplit(np.vstack(outputs), [GEOMETRY])
        probabilities = softmax(scores)[:, 1:].T
        for label, probability in zip(self.labels[wanted], probabilities[wanted], strict=True):
            if len(own := np.flatnonzero(probability > VOTING.min_probability)):
                yield from _peaks(int(label), probability[own], place[own], geometry[own])


class Patches:
    """The patches of one picture. Voters share their features, if the picture is one tile."""

    def __init__(self, backbone: Backbone, pixels: Pixels) -> None:
        self._backbone, self._pixels = backbone, pixels
        self._kept: dict[bool, list[tuple[Floats, Floats]]] = {}

    def described(self, *, grey: bool) -> Iterator[tuple[Floats, Floats]]:
        """Yields the positions and the features of each tile's patches."""
        if max(self._pixels.shape) > VOTING.tile:
            return self._tiles(grey)
        if grey not in self._kept:
            self._kept[grey] = list(self._tiles(grey))
        return iter(self._kept[grey])

    def _tiles(self, grey: bool) -> Iterator[tuple[Floats, Floats]]:
        pixels = self._pixels
        if grey and pixels.ndim == 3:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        for (top, rows), (left, columns) in product(*map(_tile_spans, pixels.shape[:2])):
            tile = pixels[top : top + VOTING.tile, left : left + VOTING.tile]
            features = self._backbone.describe(tile)
            places = positions_of(features) + np.array([left, top], np.float32)
            features = features[rows, columns]
            yield places[rows, columns].reshape(-1, 2), features.reshape(-1, features.shape[2])


def positions_of(features: Floats) -> Floats:
    """Returns (rows, columns, 2): the x and y of each patch that the backbone described."""
    return np.asarray(np.indices(features.shape[1::-1], np.float32).T * STRIDE)


def close_window(width: float, height: float) -> tuple[float, tuple[int, int]]:
    """Returns the zoom and the size of the window in which an object of this size is checked."""
    width, height = max(width, 1), max(height, 1)
    zoom = VOTING.close_side / math.sqrt(width * height)
    zoom = min(zoom, VOTING.max_close_length / max(width, height))
    columns, rows = (
        math.ceil((side * zoom + VOTING.close_margin) / SIDE_MULTIPLE) * SIDE_MULTIPLE
        for side in (width, height)
    )
    return zoom, (columns, rows)


def _tile_spans(length: int) -> list[tuple[int, slice]]:
    """Returns where each tile starts along one axis, and which of its patches vote."""
    margin, step = VOTING.tile_margin // STRIDE, VOTING.tile - 2 * VOTING.tile_margin
    starts = range(0, max(length - 2 * VOTING.tile_margin, 1), step)
    return [
        (start, slice(margin if start else 0, None if start == starts[-1] else -margin))
        for start in starts
    ]


def _peaks(label: int, probability: Floats, place: Floats, geometry: Floats) -> Iterator[Peak]:
    geometry = geometry.clip(-4, 4)
    centres, log_extents = place + LENGTH * geometry[:, :2], geometry[:, 2:4]
    weights = probability * (STRIDE / LENGTH / np.exp(geometry[:, 4])) ** 2
    sigmas = VOTING.vote_sigma * LENGTH * np.exp(log_extents)
    for centre in _busiest_places(centres, weights):
        for _ in range(3):  # mean shift
            support = weights * np.exp(-np.square((centres - centre) / sigmas).sum(1) / 2)
            if (strength := float(support.sum())) < VOTING.min_strength / 2:
                break
            centre = support @ centres / strength
        if strength >= VOTING.min_strength:
            extent = LENGTH * np.exp(support @ log_extents / strength)
            yield Peak(label, strength, centre, extent, float(support @ geometry[:, 5] / strength))
            weights = weights * (np.abs((centres - centre) / extent).max(1) > 0.5)


def _busiest_places(centres: Floats, weights: Floats) -> Floats:
    """Returns the local maxima of a blurred histogram of the votes, highest first."""
    low = centres.min(0)
    columns, rows = ((centres - low) / STRIDE + 0.5).astype(int).T
    votes = np.zeros((rows.max() + 1, columns.max() + 1), np.float32)
    np.add.at(votes, (rows, columns), weights)
    votes = cv2.GaussianBlur(votes, (0, 0), 1, borderType=cv2.BORDER_CONSTANT)
    maxima = np.argwhere((votes > 0) & (votes == cv2.dilate(votes, np.ones((3, 3), np.uint8))))
    highest = np.argsort(-votes[tuple(maxima.T)], kind="stable")[: VOTING.max_peaks]
    return np.asarray(low + STRIDE * maxima[highest, ::-1], np.float32)
