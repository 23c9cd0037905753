"""People, deer, cars, lamps and signs, as flat shapes that both cameras draw."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.capture.scene import world
from fusenode.capture.scene.pinhole import Pinhole

HEADLIGHTS_M = ((-0.62, 0.68), (0.62, 0.68))  # x from the car's middle, and y
SUBPIXEL_BITS = 4
_POSES_PER_STEP = 32


class Material(NamedTuple):
    """A surface's colour and temperature."""

    bgr: tuple[float, float, float]
    celsius: float
    is_luminous: bool = False  # Lamps and reflectors are visible further through fog.


Polygon = tuple[
    Material, NDArray[Any]
]  # an outline, (corners, 2), in metres from the figure's foot
Joint = tuple[float, float, float]  # x, y and radius
Limb = tuple[Material, Sequence[Joint]]

_SKIN = Material((105, 130, 175), 33.0)
_HAIR = Material((22, 24, 30), 26.0)
_TROUSERS = Material((46, 32, 24), 24.0)
_SHOES = Material((20, 20, 20), 17.0)
_COATS = ((36, 40, 150), (120, 72, 28), (30, 120, 160), (58, 84, 40))
_HIDE = Material((38, 58, 84), 25.0)
_SHANKS = Material((30, 44, 62), 20.0)
_FACE = Material((44, 64, 90), 31.0)
_ANTLERS = Material((90, 110, 125), 15.0)
_STEEL = Material((34, 32, 30), 8.5)


class FlatShape:
    """Polygons from back to front. All corners are in one array, to be projected at once."""

    def __init__(self, parts: Sequence[Polygon]) -> None:
        self.corners = np.concatenate([outline for _, outline in parts])
        self.spans: list[tuple[Material, list[slice]]] = []  # of runs of one material
        start = 0
        for material, outline in parts:
            if not self.spans or self.spans[-1][0] != material:
                self.spans.append((material, []))
            self.spans[-1][1].append(slice(start, start + len(outline)))
            start += len(outline)


class SceneFigure(NamedTuple):
    """A shape that stands on the ground at (x_m, z_m). Only warm bodies have a label."""

    z_m: float
    x_m: float
    shape: FlatShape
    size: float = 1.0
    label: world.Label | None = None

    def corners(self, view: Pinhole) -> NDArray[np.int32]:
        """Returns the projected corners, in pixels with `SUBPIXEL_BITS` fractional bits."""
        column, row, scale = (at * 2**SUBPIXEL_BITS for at in view.project(self.x_m, 0.0, self.z_m))
        scale *= self.size
        return np.asarray(self.shape.corners * (scale, -scale) + (column, row), np.int32)

    def box(self, view: Pinhole) -> tuple[int, int, int, int] | None:
        """Returns the (x, y, width, height) of the part that is in the picture, or None."""
        x, y, width, height = cv2.boundingRect(self.corners(view) >> SUBPIXEL_BITS)
        width, height = (
            min(x + width, view.width) - max(x, 0),
            min(y + height, view.height) - max(y, 0),
        )
        return (max(x, 0), max(y, 0), width, height) if min(width, height) > 0 else None


def figures(seed: int, time_s: float) -> list[SceneFigure]:
    """Returns everything that stands on or beside the road, from the farthest to the nearest."""
    furniture = [(x_m, z_m, _lamp(x_m)) for x_m, z_m in world.LAMPS] + [(3.7, 23.0, _sign())]
    found = [
        SceneFigure(distance_m, x_m, shape)
        for x_m, z_m, shape in furniture
        for distance_m in world.distances_ahead(z_m, time_s)
    ]
    for actor in world.actors_between(seed, time_s, time_s):
        x_m, z_m = actor.position(time_s)
        if world.NEAR_M < z_m < world.FAR_M:
            found.append(SceneFigure(z_m, x_m, _pose(actor, time_s), actor.size, actor.label))
    return sorted(found, key=lambda figure: -figure.z_m)


def _pose(actor: world.Actor, time_s: float) -> FlatShape:
    if actor.label == "car":
        return _car(actor.outfit % len(_COATS))
    pose = round(actor.steps(time_s) * _POSES_PER_STEP) % (2 * _POSES_PER_STEP)
    stride = round(float(actor.stride(time_s)), 2)
    return _walking_shape(actor.label, pose, stride, actor.outfit % len(_COATS))


@lru_cache(maxsize=512)
def _walking_shape(label: world.Label, pose: int, stride: float, outfit: int) -> FlatShape:
    phase, coat = math.pi * pose / _POSES_PER_STEP, Material(_COATS[outfit], 21.0)
    return FlatShape(
        _limb_outlines(_deer(phase, stride) if label == "deer" else _person(phase, coat))
    )


def _person(phase: float, coat: Material) -> list[Limb]:
    """Returns the limbs of a person who walks towards the sensors, seen slightly from the side."""
    sway, bob = 0.02 * math.sin(phase), 0.02 * abs(math.sin(phase))
    legs: list[Limb] = []
    arms: list[Limb] = []
    for side in (-1, 1):
        swing, lift = side * math.cos(phase), max(side * math.sin(phase), 0.0)
        knee = (0.09 * side + 0.07 * swing + 0.04 * lift, 0.5 + 0.07 * lift, 0.062)
        ankle = (0.075 * side + 0.13 * swing, 0.09 + 0.15 * lift, 0.04)
        legs.append((_TROUSERS, [(0.08 * side + sway, 0.92, 0.09), knee, ankle]))
        legs.append((_SHOES, [ankle, (ankle[0] + 0.06, ankle[1] - 0.05, 0.04)]))
        elbow = (0.25 * side + sway - 0.03 * swing, 1.14 + bob, 0.048)
        wrist = (0.24 * side + sway - 0.09 * swing, 0.9 + 0.04 * abs(swing), 0.036)
        arms.append((coat, [(0.18 * side + sway, 1.4 + bob, 0.06), elbow, wrist]))
        arms.append((_SKIN, [wrist, (wrist[0], wrist[1] - 0.07, 0.03)]))
    chest = coat._replace(celsius=coat.celsius + 3.5)
    return [
        *legs,
        (_SKIN, [(sway, 1.45 + bob, 0.045), (sway, 1.6 + bob, 0.045)]),
        (coat, [(sway, 1.0 + bob, 0.17), (sway, 1.32 + bob, 0.18)]),
        (chest, [(sway, 1.1 + bob, 0.07), (sway, 1.35 + bob, 0.11)]),
        *arms,
        (_HAIR, [(sway, 1.66 + bob, 0.085), (sway, 1.69 + bob, 0.09)]),
        (_SKIN, [(sway + 0.01, 1.61 + bob, 0.06), (sway + 0.01, 1.66 + bob, 0.07)]),
    ]


def _deer(phase: float, stride: float) -> list[Limb]:
    """Returns the limbs of a stag that walks to the right."""
    limbs: list[Limb] = []
    for x, bend, lag in (
        (-0.42, -0.13, 0.0),
        (0.36, 0.02, 0.5),
        (-0.42, -0.13, 1.0),
        (0.36, 0.02, 1.5),
    ):
        swing = stride * math.cos(phase + math.pi * lag) + 0.3 * (1 - stride) * (lag - 0.75)
        lift = stride * max(-math.sin(phase + math.pi * lag), 0.0)
        knee = (x + bend + 0.13 * swing + 0.07 * lift, 0.46 + 0.05 * lift, 0.03)
        limbs.append((_HIDE, [(x, 0.86, 0.11), knee]))
        limbs.append((_SHANKS, [knee, (x + bend / 2 + 0.25 * swing, 0.02 + 0.13 * lift, 0.016)]))
    x, y = 0.68, 1.42 + 0.025 * stride * math.sin(2 * phase)
    for lean in (-1.0, 0.55):
        beam = [(x + lean * dx, y + dy, 0.009) for dx, dy in ((0, 0), (0.2, 0.28), (0.16, 0.56))]
        limbs.append((_ANTLERS, beam))
        limbs.append((_ANTLERS, [beam[1], (beam[1][0] + 0.13, y + 0.43, 0.004)]))
        limbs.append(
            (
                _ANTLERS,
                [(x + lean * 0.1, y + 0.14, 0.008), (x + lean * 0.1 + 0.15, y + 0.25, 0.004)],
            )
        )
    return [
        *limbs,
        (_HIDE, [(-0.56, 1.02, 0.04), (-0.68, 0.9, 0.025)]),
        (_HIDE, [(-0.4, 0.93, 0.18), (0.0, 0.89, 0.19), (0.3, 0.91, 0.21)]),
        (_HIDE._replace(celsius=28.0), [(-0.3, 0.86, 0.07), (0.28, 0.86, 0.12)]),
        (_HIDE, [(0.4, 0.98, 0.15), (0.58, 1.2, 0.09), (x - 0.03, y, 0.07)]),
        (_FACE, [(x - 0.07, y + 0.04, 0.025), (x - 0.2, y + 0.12, 0.02)]),
        (_FACE, [(x, y, 0.075), (x + 0.22, y - 0.07, 0.032)]),
    ]


@cache
def _car(outfit: int) -> FlatShape:
    """Returns a car from the front. In the infrared, its glass and LED lamps are cool."""
    paint = Material(_COATS[outfit], 11.5)
    tyre, lamp = Material((12, 12, 12), 30.0), Material((255, 255, 255), 13.0, is_luminous=True)
    body = [(0.84, 0.24), (0.9, 0.5), (0.88, 0.84), (0.8, 0.98), (0.62, 1.42), (0.4, 1.47)]
    parts = [
        *_limb_outlines([(tyre, [(x, 0.11, 0.12), (x, 0.45, 0.12)]) for x in (-0.74, 0.74)]),
        (Material((8, 8, 8), 38.0), _mirrored([(0.55, 0.17), (0.6, 0.3)])),
        (paint, _mirrored(body)),
        (Material((40, 34, 28), 4.0), _mirrored([(0.72, 1.0), (0.57, 1.38)])),
        (paint._replace(celsius=19.0), _mirrored([(0.55, 0.76), (0.62, 0.94)])),
        (Material((16, 16, 16), 46.0), _mirrored([(0.36, 0.52), (0.42, 0.72)])),
        (Material((16, 16, 16), 32.0), _mirrored([(0.6, 0.29), (0.55, 0.42)])),
        (Material((200, 205, 205), 12.0), _mirrored([(0.24, 0.35), (0.24, 0.46)])),
        *_limb_outlines(
            [(paint, [(0.88 * s, 1.03, 0.04), (1.0 * s, 1.05, 0.05)]) for s in (-1, 1)]
        ),
        *_limb_outlines(
            [(lamp, [(x - 0.07, y, 0.085), (x + 0.07, y, 0.085)]) for x, y in HEADLIGHTS_M]
        ),
    ]
    return FlatShape(parts)


@cache
def _lamp(post_x_m: float) -> FlatShape:
    head_x, y = world.lamp_head_x(post_x_m) - post_x_m, world.LAMP_HEIGHT_M
    post = [(0, 0, 0.08), (0, y - 0.6, 0.04), (0.12 * head_x, y - 0.1, 0.03)]
    post += [(0.4 * head_x, y + 0.14, 0.03), (head_x, y + 0.14, 0.03)]
    housing = _STEEL._replace(celsius=24.0)
    bulb = Material((205, 245, 255), 40.0, is_luminous=True)
    parts = _limb_outlines(
        [
            (_STEEL, post),
            (housing, [(head_x - 0.26, y + 0.1, 0.07), (head_x + 0.26, y + 0.1, 0.07)]),
            (bulb, [(head_x - 0.16, y, 0.065), (head_x + 0.16, y, 0.065)]),
        ]
    )
    return FlatShape(parts)


@cache
def _sign() -> FlatShape:
    """Returns a deer warning sign. In the infrared it is blank, and reflects the cold sky."""
    diamond = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])
    yellow, black = Material((30, 200, 245), -1.0, True), Material((14, 14, 14), -1.0, True)
    hooves = np.array((-0.02, 2.12))
    emblem = [(black, outline + hooves) for _, outline in _limb_outlines(_deer(0.6, 1.0), 0.34)]
    plates = ((yellow, 0.68), (black, 0.63), (yellow, 0.58))
    post = _limb_outlines([(_STEEL, [(0, 0, 0.03), (0, 2.0, 0.03)])])
    board = [(material, diamond * radius + (0, 2.4)) for material, radius in plates]
    return FlatShape(post + board + emblem)


def _mirrored(right_half: list[tuple[float, float]]) -> NDArray[Any]:
    return np.array(right_half + [(-x, y) for x, y in reversed(right_half)])


def _limb_outlines(limbs: list[Limb], size: float = 1.0) -> list[Polygon]:
    """Returns a tapered outline with round ends for each bone between two joints."""
    materials = [material for material, joints in limbs for _ in joints[1:]]
    bones = size * np.array(
        [joints[i : i + 2] for _, joints in limbs for i in range(len(joints) - 1)]
    )
    ends, radii = bones[..., 0] + 1j * bones[..., 1], bones[..., 2]
    outward = np.exp(1j * np.angle(ends - ends[:, ::-1]))
    half_circle = np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 5))
    corners = ends[..., None] + (radii * outward)[..., None] * half_circle
    return list(zip(materials, corners.view(float).reshape(len(bones), -1, 2), strict=True))
