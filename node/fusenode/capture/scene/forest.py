"""Draws the trees. They stand back from the road, so they never hide a figure."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.capture.scene import world
from fusenode.capture.scene.pinhole import Pinhole

_HEIGHT, _WIDTH = 640, 288  # of a sprite
_ROWS = ((7.6, 6.0), (-10.4, 6.0), (13.0, 12.0), (-16.0, 12.0))  # x, and the spacing along z
_PERIOD_M = 2 * world.BLOCK_M

# Given a distance: the canvas levels of a tree's outermost twigs and of its trunk.
Shading = Callable[[float], tuple[float, float]]


class Forest:
    """Rows of trees on both sides of the road, drawn from four sprites."""

    def __init__(self, view: Pinhole, seed: int) -> None:
        random = world.generator(seed)
        self._view = view
        self._sprites = [_mipmaps(grow(random)) for grow in (_spruce, _spruce, _spruce, _birch)]
        self._trees = [
            (
                z_m + random.uniform(-2.0, 2.0),
                x_m + random.uniform(-0.5, 0.5),
                random.uniform(6.5, 11.0),
                int(random.integers(len(self._sprites))),
            )
            for x_m, spacing_m in _ROWS
            for z_m in np.arange(0.0, _PERIOD_M, spacing_m).tolist()
        ]

    def paint(self, canvas: NDArray[Any], time_s: float, shading: Shading) -> None:
        """Paints the trees on a grey canvas, from the farthest to the nearest."""
        ahead = [
            (distance_m, *tree)
            for z_m, *tree in self._trees
            for distance_m in world.distances_ahead(z_m, time_s, _PERIOD_M)
        ]
        for z_m, x_m, height_m, kind in sorted(ahead, reverse=True):
            self._paint_tree(canvas, x_m, z_m, height_m, self._sprites[int(kind)], shading)

    def _paint_tree(
        self,
        canvas: NDArray[Any],
        x_m: float,
        z_m: float,
        height_m: float,
        mipmaps: list[tuple[NDArray[Any], NDArray[Any]]],
        shading: Shading,
    ) -> None:
        column, foot, scale = self._view.project(x_m, 0.0, z_m)
        height = height_m * scale
        left, top = column - height * _WIDTH / _HEIGHT / 2, foot - height
        x, y = max(int(left), 0), max(int(top), 0)
        patch = canvas[y : int(foot) + 1, x : max(int(2 * column - left) + 1, 0)]
        if not patch.size:
            return
        sprite = next((pair for pair in mipmaps if len(pair[0]) < 1.5 * height), mipmaps[-1])
        zoom = height / len(sprite[0])
        placing = np.array([[zoom, 0, left - x], [0, zoom, top - y]])
        cover, core = (cv2.warpAffine(layer, placing, patch.shape[::-1]) for layer in sprite)
        twigs, trunk = shading(z_m)
        opacity = world.visibility(z_m)
        tree = cv2.addWeighted(
            cover, opacity * twigs / 255, core, opacity * (trunk - twigs) / 255, 0
        )
        cv2.subtract(patch, cv2.multiply(patch, cover, scale=opacity / 255), patch)
        cv2.add(patch, tree, patch)


def _mipmaps(drawing: NDArray[Any]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Returns five sizes of a sprite, each as its opacity and as its shading from twig to trunk."""
    sizes = [
        (cv2.GaussianBlur(np.uint8(255) * (drawing > 0), (3, 3), 0), cv2.blur(drawing, (2, 2)))
    ]
    for _ in range(4):
        sizes.append((cv2.pyrDown(sizes[-1][0]), cv2.pyrDown(sizes[-1][1])))
    return list(sizes)


def _spruce(random: np.random.Generator) -> NDArray[Any]:
    drawing = np.zeros((_HEIGHT, _WIDTH), np.uint8)
    middle = _WIDTH // 2
    trunk = np.array([(middle, 6), (middle + 8, _HEIGHT), (middle - 8, _HEIGHT)])
    cv2.fillConvexPoly(drawing, trunk, 255)
    along = np.linspace(0.0, 1.0, 36)
    for drop in np.sort(random.uniform(0.02, 0.8, 110))[::-1]:
        reach = (6 + 160 * drop) * random.choice((-1, 1)) * random.uniform(0.35, 1.0)
        sag = abs(reach) * ((drop - 0.15) * along - 0.35 * drop * along**3)
        bough = np.stack([middle + reach * along, drop * _HEIGHT + sag], axis=1)
        fall = random.normal((0.04 * reach, 5 + 12 * drop), (3, 4), (len(along), 2))
        needles = np.stack([bough, bough + fall * (1.15 - along[:, None])], axis=1)
        shade = random.uniform(20, 170)
        cv2.polylines(drawing, list(needles.astype(np.int32)), False, shade, 2)
        cv2.polylines(drawing, [bough.astype(np.int32)], False, 0.5 * shade, 2)
    return drawing


def _birch(random: np.random.Generator) -> NDArray[Any]:
    """Draws a bare tree. In each generation, every branch grows longer and adds a side branch."""
    drawing = np.zeros((_HEIGHT, _WIDTH), np.uint8)
    tips, angles, lengths = np.array([[_WIDTH / 2, _HEIGHT]]), np.zeros(1), np.array([150.0])
    for generation, thickness in enumerate((13, 9, 6, 4, 3, 2, 1, 1, 1, 1)):
        ends = tips + lengths[:, None] * np.stack([np.sin(angles), -np.cos(angles)], axis=1)
        limbs = np.stack([tips, ends], axis=1).astype(np.int32)
        cv2.polylines(drawing, list(limbs), False, 255 - 22 * generation, thickness)
        turns = random.choice((-1, 1), len(ends)) * random.uniform(0.35, 0.7, len(ends))
        tips = np.concatenate([ends, ends])
        angles = np.concatenate([0.7 * angles - 0.2 * turns, 0.7 * angles + turns])
        lengths = np.concatenate([0.78 * lengths, 0.6 * lengths])
    return drawing
