"""Composes training scenes from the examples, and says what each patch of them lies on."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.boxes import Box
from fusenode.objects.patches.backbone import STRIDE
from fusenode.objects.patches.clutter import made_clutter, random_polygon, random_window
from fusenode.objects.patches.parameters import SCENES
from fusenode.objects.patches.voter import Role, close_window
from fusenode.objects.pictures import Picture, in_colour

Item = TypeVar("Item")

UNCERTAIN, BACKGROUND = -1, 0
_TURN_SIGMAS_DEG = {
    Role.CLOSE_UP: 360,  # any angle
    Role.FRAMED: SCENES.rotation_sigma_deg,
    Role.CATEGORY: SCENES.member_rotation_sigma_deg,
}


class Sprite(NamedTuple):
    """One example of an object, cut out of its picture with some of its surroundings."""

    label: int  # counts the labels of one voter
    role: Role
    pixels: Pixels
    mask: Pixels  # 1 on the object
    box: Box  # in these pixels
    origin: tuple[int, int] = (0, 0)  # where these pixels lie in their frame


class Frame(NamedTuple):
    """A picture in which everything but the `sprites` is background."""

    pixels: Picture
    sprites: Sequence[Sprite]


class Material(NamedTuple):
    """What scenes are made of. All pictures are in network units."""

    sprites: Sequence[Sprite]
    frames: Sequence[Frame]
    backgrounds: Sequence[Picture]
    is_grey: bool
    close_up_zoom: float  # as in `Voter`


class PlacedObject(NamedTuple):
    """An object in a scene. Its box and its area include the hidden parts."""

    label: int
    x: float  # of the centre
    y: float
    width: float
    height: float
    area: float
    angle: float  # clockwise, in radians; 0 unless it is a member of a category


class Scene:
    """A random scene. Make one with `whole` or `close`."""

    def __init__(self, material: Material, size: Sequence[int], random: np.random.Generator):
        self._material, self._random, self._size = material, random, np.array(size)
        self._objects: list[PlacedObject] = []
        self._owner = np.full(self._size[::-1], BACKGROUND, np.int16)  # or 1 + an object's index
        self.pixels = self._background(size)
        if material.frames and random.random() < SCENES.frame_chance:
            self._draw_frame(_one_of(material.frames, random))

    @classmethod
    def whole(cls, material: Material, random: np.random.Generator) -> Self:
        """Makes a scene like the pictures that are searched, with objects of many sizes."""
        scene = cls(material, SCENES.size, random)
        for n in random.permutation(SCENES.decoys + SCENES.pasted):
            sprite, place = _one_of(material.sprites, random), random.uniform(0.1, 0.9, 2)
            zoom = scene._zoom() * (material.close_up_zoom if sprite.role == Role.CLOSE_UP else 1)
            turn_deg = _TURN_SIGMAS_DEG[sprite.role]
            scene._paste(sprite, place, zoom, turn_deg, is_decoy=n < SCENES.decoys)
        return scene._photographed()

    @classmethod
    def close(cls, material: Material, random: np.random.Generator) -> Self:
        """Makes a scene like the window around a candidate, with one object or none."""
        sprite = _one_of(material.sprites, random)
        zoom, size = close_window(*sprite.box[2:])
        scene = cls(material, size, random)
        if (chance := random.random()) > SCENES.empty_chance:
            is_member = sprite.role == Role.CATEGORY
            sigma = SCENES.member_zoom_sigma if is_member else SCENES.close_zoom_sigma
            zoom *= np.exp(random.normal(0, sigma))
            place = random.normal(0.5, SCENES.close_shift_sigma, 2)
            is_decoy = chance < SCENES.empty_chance + SCENES.decoy_chance
            is_turned = sprite.role == Role.CLOSE_UP and random.random() < SCENES.turned_chance
            turn_deg = _TURN_SIGMAS_DEG[Role.CLOSE_UP if is_turned else Role.FRAMED]
            scene._paste(sprite, place, zoom, turn_deg, is_decoy=is_decoy)
        return scene._photographed()

    def patches(self) -> tuple[Ints, Floats]:
        """Returns each patch's owner, and the `PlacedObject` of those whose owner is positive."""
        owner = self._owner[::STRIDE, ::STRIDE].ravel()
        nothing = np.ones(len(PlacedObject._fields))
        return owner, np.array([nothing, *self._objects], np.float32)[owner.clip(0)]

    def _draw_frame(self, frame: Frame) -> None:
        pixels = in_colour(np.asarray(frame.pixels))
        centre = self._random.uniform(0.15, 0.85, 2) * pixels.shape[1::-1]
        transform = self._transform(centre, self._size / 2, self._zoom())
        size = self._size.tolist()
        cv2.warpAffine(pixels, transform, size, self.pixels, borderMode=cv2.BORDER_TRANSPARENT)
        placed = [
            (each, np.c_[transform[:, :2], transform @ (*each.origin, 1)]) for each in frame.sprites
        ]
        for sprite, own in placed:
            outline = _corners(sprite.box, own).round().astype(np.int32)
            cv2.fillConvexPoly(self._owner, outline, (UNCERTAIN,))
        for sprite, own in sorted(placed, key=lambda each: -each[0].box[2] * each[0].box[3]):
            self._mark(sprite, own)

    def _paste(
        self, sprite: Sprite, place: Floats, zoom: float, turn_sigma_deg: float, *, is_decoy: bool
    ) -> None:
        """A decoy is clutter that is pasted like an object, so that seams are no evidence."""
        random, is_member = self._random, sprite.role == Role.CATEGORY
        mirrored = is_member and random.random() < 0.5
        target = place * self._size
        transform = self._transform(_centre(sprite.box), target, zoom, turn_sigma_deg, mirrored)
        pixels, mask = in_colour(sprite.pixels), sprite.mask
        if is_decoy:
            pixels, mask = self._decoy_for(sprite), random_polygon(mask.shape[::-1], random)
        if random.random() < SCENES.rectangle_chance:
            mask = np.ones_like(mask)
        drawn = transform
        if is_member:
            pixels, mask, drawn = self._disguised(pixels, transform, zoom)
        gain = np.exp(random.normal(0, SCENES.brightness_sigma / 2))
        owner = BACKGROUND if is_decoy else UNCERTAIN
        self._draw(cv2.convertScaleAbs(pixels, alpha=gain), mask, drawn, owner)
        if not is_decoy:
            self._mark(sprite, transform)
            for _ in range(random.binomial(2, SCENES.hidden_chance)):
                self._cover(self._objects[-1])

    def _disguised(
        self, pixels: Pixels, transform: Floats, zoom: float
    ) -> tuple[Pixels, Pixels, Floats]:
        """Returns a member's crop with a random margin and blur, its opacity, and its transform.

        All crops have one size, so their edges and their sharpness would give the zoom away.
        """
        random, (height, width) = self._random, pixels.shape[:2]
        side = min(height, width)
        top, bottom, left, right = random.integers(2, side // 3 + 3, 4).tolist()
        pixels = cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REFLECT)
        if (excess := (random.uniform(*SCENES.member_blur) / zoom) ** 2 - 0.25) > 0.05:
            pixels = cv2.GaussianBlur(pixels, (0, 0), excess**0.5)
        rows = np.interp(range(len(pixels)), np.cumsum([0, top, height, bottom]), [0, 1, 1, 0])
        columns = np.interp(
            range(pixels.shape[1]), np.cumsum([0, left, width, right]), [0, 1, 1, 0]
        )
        return (
            pixels,
            np.outer(rows, columns),
            np.c_[transform[:, :2], transform @ (-left, -top, 1)],
        )

    def _decoy_for(self, sprite: Sprite) -> Pixels:
        clutter, chance = self._background(sprite.mask.shape[::-1]), self._random.random()
        if sprite.role != Role.CATEGORY:
            return _in_colours_of(clutter, sprite) if chance < SCENES.recoloured_chance else clutter
        if chance < SCENES.upside_down_chance:
            return cv2.rotate(in_colour(sprite.pixels), cv2.ROTATE_180)
        return clutter

    def _cover(self, placed: PlacedObject) -> None:
        """Puts a pole or a piece of clutter in front of an object."""
        random, extent = self._random, np.array([placed.width, placed.height])
        is_pole = random.random() < SCENES.pole_chance
        shares = random.uniform((0.04, 1.2), (0.22, 3)) if is_pole else random.uniform(0.3, 0.9, 2)
        width, height = size = ((shares * extent).astype(int) + 2).tolist()
        pixels, mask = self._background(size), random_polygon(size, random)
        if is_pole:
            pixels, mask = cv2.blur(pixels, (1, random.integers(1, height))), np.ones_like(mask)
        target = random.uniform(-0.5, 0.5, 2) * extent + (placed.x, placed.y)
        transform = self._transform(_centre((0, 0, width, height)), target, 1)
        self._draw(pixels, mask, transform, BACKGROUND)

    def _draw(self, pixels: Pixels, mask: Pixels, transform: Floats, owner: int) -> None:
        """Blends the masked pixels in. Only the window that they reach is computed."""
        reached = _corners((0, 0, *mask.shape[::-1]), transform)
        low = (reached.min(0).astype(int) - 3).clip(0, self._size - 1)
        high = (reached.max(0).astype(int) + 4).clip(low + 1, self._size)
        window, size = np.s_[low[1] : high[1], low[0] : high[0]], (high - low).tolist()
        transform = transform - np.c_[np.zeros((2, 2)), low]
        alpha = cv2.warpAffine(mask.astype(np.float32), transform, size)
        self._owner[window][alpha > 0.5] = owner
        alpha = cv2.GaussianBlur(alpha, (7, 7), self._random.uniform(0.4, 1.5))
        pixels = cv2.warpAffine(pixels, transform, size, borderMode=cv2.BORDER_REPLICATE)
        self.pixels[window] = cv2.blendLinear(pixels, self.pixels[window], alpha, 1 - alpha)

    def _mark(self, sprite: Sprite, transform: Floats) -> None:
        x, y = transform @ (*_centre(sprite.box), 1)
        width, height = np.hypot(*(transform[:, :2] * sprite.box[2:]).T)  # as for an ellipse
        area = max(cv2.countNonZero(sprite.mask), 1) * abs(np.linalg.det(transform[:, :2]))
        angle = np.arctan2(-transform[0, 1], transform[1, 1]) * (sprite.role == Role.CATEGORY)
        self._objects.append(PlacedObject(sprite.label, x, y, width, height, area, angle))
        covered = cv2.warpAffine(sprite.mask, transform, self._size.tolist()) > 0
        self._owner[covered] = len(self._objects)

    def _zoom(self) -> float:
        return float(np.exp(self._random.uniform(*np.log(SCENES.zoom))))

    def _transform(
        self,
        source: Floats,
        target: Floats,
        zoom: float,
        turn_sigma_deg: float = SCENES.rotation_sigma_deg,
        mirrored: bool = False,
    ) -> Floats:
        """Returns a 2x3 matrix that takes `source` to `target`, with a random turn and stretch."""
        turn = cv2.getRotationMatrix2D((0, 0), self._random.normal(0, turn_sigma_deg), zoom)
        stretch = self._random.normal(0, SCENES.stretch_sigma, (2, 2)) * [[1, 0.5], [0.5, 1]]
        linear = turn[:, :2] @ (np.eye(2) + stretch) * [-1 if mirrored else 1, 1]
        return np.asarray(np.c_[linear, target - linear @ source])

    def _background(self, size: Sequence[int]) -> Pixels:
        given, random = self._material.backgrounds, self._random
        if not given or random.random() > SCENES.given_background_chance:
            return made_clutter(size, random)
        picture = np.asarray(_one_of(given, random))
        return in_colour(random_window(picture, size, self._zoom(), random))

    def _photographed(self) -> Self:
        """Varies the exposure, the white balance, the contrast and the focus."""
        random, is_grey = self._random, self._material.is_grey
        exposure = random.normal(0, SCENES.brightness_sigma)
        gains = np.exp(exposure + random.normal(0, SCENES.tint_sigma, 3))
        haze = random.uniform(0, 0.5 if is_grey else 0.15) * random.integers(2)
        pixels = cv2.transform(self.pixels, np.c_[np.diag(gains * (1 - haze)), [110 * haze] * 3])
        if random.random() < SCENES.blur_chance:
            pixels = cv2.GaussianBlur(pixels, (0, 0), random.uniform(0.5, 1.3))
        self.pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) if is_grey else pixels
        return self


def _one_of(items: Sequence[Item], random: np.random.Generator) -> Item:
    return items[int(random.integers(len(items)))]


def _centre(box: Box) -> Floats:
    return np.array([box[0] + box[2] / 2, box[1] + box[3] / 2])


def _corners(box: Sequence[float], transform: Floats) -> Floats:
    x, y, width, height = box
    corners = np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
    return np.asarray(corners @ transform[:, :2].T + transform[:, 2])


def _in_colours_of(clutter: Pixels, sprite: Sprite) -> Pixels:
    """Gives clutter an object's colours, so that colour alone is no evidence."""
    own = in_colour(sprite.pixels)[sprite.mask > 0]
    if not len(own):
        return clutter
    own = own[np.linspace(0, len(own) - 1, 256).astype(int)]
    palette = cv2.blur(own[np.argsort(own.sum(1)), None], (1, 9))[:, 0]  # from dark to light
    return np.asarray(palette[cv2.equalizeHist(cv2.cvtColor(clutter, cv2.COLOR_BGR2GRAY))])
