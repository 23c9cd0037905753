"""Fits a kind's weights: to its members, to backgrounds, and to its own worst mistakes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.objects.finder import ObjectFinder, working_picture
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.edges import in_colour, observe_picture
from fusenode.objects.hierarchy.network import Network
from fusenode.objects.hierarchy.observations import located
from fusenode.objects.hierarchy.propagation import Particles, Propagation
from fusenode.objects.model import ObjectModel
from fusenode.objects.part_templates.templates import KIND_PART_LAYER, Kind
from fusenode.objects.teaching.examples import Example
from fusenode.objects.teaching.pictures import LazyPicture, Picture

_VIEWS = 64  # members that give the parts
_MOST_PICTURES = 600
_MISPLACED = 2  # wrong poses tried in each picture
_RIDGE = 15.0
_SEARCHES, _MISTAKES = 12, 48  # among the backgrounds, and the poses kept from each
_SCENE_SIZE = 240, 320  # the least height and width, in network units


def is_kind(examples: Sequence[Example]) -> bool:
    """Many crops of one size, with no viewpoints, show members of a kind."""
    shapes = {each.pixels.shape[:2] for each in examples}
    crops = all(each.view_deg is None and each.box is None for each in examples)
    return len(examples) >= 3 * _VIEWS and len(shapes) == 1 and crops


def split_kind(examples: Sequence[Example]) -> tuple[list[Example], list[Picture]]:
    """Some give the parts, and the others show which of those recur."""
    height, width = examples[0].pixels.shape[:2]
    shuffled = [examples[n] for n in np.random.default_rng(0).permutation(len(examples))]
    return (
        [each._replace(box=(0, 0, width, height)) for each in shuffled[:_VIEWS]],
        [each.pixels for each in shuffled[_VIEWS:]],
    )


def tiled_scenes(backgrounds: Sequence[Picture], unit: float, count: int) -> Iterator[Picture]:
    """Small pictures are tiled, since a crop leaves a search no room to turn or to grow."""
    random = np.random.default_rng(0)
    for first in backgrounds[:count]:
        alike = [pixels for pixels in backgrounds if pixels.shape == first.shape]
        rows, columns = np.ceil(np.multiply(_SCENE_SIZE, unit) / first.shape[:2]).astype(int)
        tiles = [first, *(alike[n] for n in random.integers(len(alike), size=rows * columns - 1))]
        shape = (rows * first.shape[0], columns * first.shape[1], *first.shape[2:])
        yield LazyPicture(shape, partial(_tiled, tiles, shape))


def _tiled(tiles: Sequence[Picture], shape: tuple[int, ...]) -> Pixels:
    """Column by column."""
    if len(tiles) == 1:
        return np.asarray(tiles[0])
    scene, (height, width) = np.empty(shape, np.uint8), tiles[0].shape[:2]
    for number, tile in enumerate(tiles):
        column, row = divmod(number, shape[0] // height)
        scene[row * height : (row + 1) * height, column * width : (column + 1) * width] = tile
    return scene


def learn_kind(
    model: ObjectModel, label: str, members: Sequence[Picture], backgrounds: Sequence[Picture]
) -> Kind:
    """The parts lie beneath the label's views. Each of `members` is a crop that gave no part."""
    views, random = model.views_of(label), np.random.default_rng(0)
    parts = _parts(model.network, Particles.at(model.tops[views], model.top_poses[views]))
    kind = Kind(parts.vertex, parts.pose, np.zeros(0))
    others = list(backgrounds[:_MOST_PICTURES])

    def read(picture: Picture) -> Pixels:
        return in_colour(working_picture(picture, model.unit))

    right, wrong = [], []
    for crop in map(read, members[:_MOST_PICTURES]):
        placed = _tried(kind, model.network, crop, random, _MISPLACED)
        wrong.append(placed[:, 1:])
        right.append(placed[:, :1])
        worn = _worn(crop, read(others[random.integers(len(others))]), random)
        for variant in (crop[:, ::-1], worn):
            right.append(_tried(kind, model.network, variant, random, 0))
    wrong += [_tried(kind, model.network, read(each), random, _MISPLACED) for each in others]
    kind = _fitted(kind, right, wrong)

    model = replace(model, kinds={label: kind})
    finders = ObjectFinder(model), ObjectFinder(model, scales=(1, 1), max_angle_deg=0)
    for n, scene in enumerate(tiled_scenes(backgrounds, model.unit, _SEARCHES)):
        finder = finders[n % 2]
        beliefs = finder.observe(scene)
        frames = model.frames_of(beliefs.on_parts_of_kinds(finder.limits))[1]
        worst = np.argsort(-kind.rigid_scores(beliefs, frames))[:_MISTAKES]
        wrong.append(kind.messages(beliefs, frames[worst]))
        del beliefs  # a large scene's must go before the next one's are made
    return _fitted(kind, right, wrong)


def _parts(network: Network, tops: Particles) -> Particles:
    vertex, pose, parts = tops.vertex, tops.pose, Particles.none()
    while len(vertex):
        layer = network.layer[vertex]
        parts = parts.joined(Particles.at(vertex, pose).take(layer == KIND_PART_LAYER))
        higher = layer > KIND_PART_LAYER
        links = network.tables.child_start[vertex[higher], None] + np.arange(2)
        pose = poses.compose(pose[higher, None], network.link_pose[links]).reshape(-1, 7)
        vertex = network.link[links.ravel(), 1]
    return parts


def _worn(crop: Pixels, background: Pixels, random: np.random.Generator) -> Pixels:
    """Faded, and with a strip hidden, as members are in a scene and are not in a chosen crop."""
    height, width = crop.shape[:2]
    contrast = random.uniform(0.4, 0.9)
    worn = cv2.convertScaleAbs(crop, alpha=contrast, beta=(1 - contrast) * random.uniform(40, 160))
    left = random.integers(width)
    strip = np.s_[:, left : left + random.integers(width // 3 + 1)]
    worn[strip] = cv2.resize(background, (width, height))[strip]
    return worn


def _tried(
    kind: Kind, network: Network, pixels: Pixels, random: np.random.Generator, misplaced: int
) -> Floats:
    """The messages at the picture's centre, and then at `misplaced` poses beside it."""
    height, width = pixels.shape[:2]
    rim, side = min(height, 160) // 2, min(width, 160) // 2
    tiled = cv2.copyMakeBorder(pixels, rim, rim, side, side, cv2.BORDER_WRAP)
    seen, _ = observe_picture(tiled, np.ones(1, np.float32))
    turn = random.uniform(0, 2 * np.pi, 1 + misplaced)
    reach = np.r_[0, random.uniform(0.25, 0.5, misplaced)]
    x = tiled.shape[1] / 2 - 0.5 + width * reach * np.cos(turn)
    y = tiled.shape[0] / 2 - 0.5 + height * reach * np.sin(turn)
    return kind.messages(Propagation(network, located(seen)), poses.planar(x, y))


def _fitted(kind: Kind, right: Sequence[Floats], wrong: Sequence[Floats]) -> Kind:
    """Ridge regression to 1 and 0, for the rigid messages and for the loose ones."""
    both, weights = np.hstack([*right, *wrong]), []
    target = (np.arange(both.shape[1]) < sum(each.shape[1] for each in right)).astype(np.float32)
    for messages in both:
        mean = messages.mean(0)
        centred = messages - mean
        spread = centred.T @ centred
        spread += _RIDGE * spread.diagonal().mean() ** 0.5 * np.eye(len(spread), dtype=np.float32)
        weight = np.linalg.solve(spread, centred.T @ target)
        weights.append(np.r_[weight, target.mean() - mean @ weight])
    return kind._replace(weight=np.array(weights, np.float32))
