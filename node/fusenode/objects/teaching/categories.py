"""Fits a category template to members, to backgrounds, and to hard negatives found in those."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.objects.finder import ObjectFinder
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.edges import observe_picture
from fusenode.objects.hierarchy.network import MarkovNetwork
from fusenode.objects.hierarchy.observations import indexed_scene
from fusenode.objects.hierarchy.propagation import Particles, Propagation
from fusenode.objects.model import ObjectModel
from fusenode.objects.part_templates.parameters import CATEGORY
from fusenode.objects.part_templates.templates import CategoryTemplate
from fusenode.objects.pictures import LazyPicture, Picture, in_colour, working_picture
from fusenode.objects.teaching.examples import Example


def is_category(examples: Sequence[Example]) -> bool:
    """Says whether the examples are of a category: many crops of one size, without viewpoints."""
    shapes = {each.pixels.shape[:2] for each in examples}
    crops = all(each.view_deg is None and each.box is None for each in examples)
    return len(examples) >= 3 * CATEGORY.part_views and len(shapes) == 1 and crops


def split_category(examples: Sequence[Example]) -> tuple[list[Example], list[Picture]]:
    """Splits the examples into those that supply the parts and those that fit the weights."""
    height, width = examples[0].pixels.shape[:2]
    shuffled = [examples[n] for n in np.random.default_rng(0).permutation(len(examples))]
    return (
        [each._replace(box=(0, 0, width, height)) for each in shuffled[: CATEGORY.part_views]],
        [each.pixels for each in shuffled[CATEGORY.part_views :]],
    )


def tiled_scenes(backgrounds: Sequence[Picture], unit: float, count: int) -> Iterator[Picture]:
    """Tiles small backgrounds into scenes, so that a search has room to vary angle and scale."""
    random = np.random.default_rng(0)
    for first in backgrounds[:count]:
        alike = [pixels for pixels in backgrounds if pixels.shape == first.shape]
        rows, columns = np.ceil(
            np.multiply(CATEGORY.min_scene_size, unit) / first.shape[:2]
        ).astype(int)
        tiles = [first, *(alike[n] for n in random.integers(len(alike), size=rows * columns - 1))]
        shape = (rows * first.shape[0], columns * first.shape[1], *first.shape[2:])
        yield LazyPicture(shape, partial(_tiled, tiles, shape))


def _tiled(tiles: Sequence[Picture], shape: tuple[int, ...]) -> Pixels:
    """Arranges the tiles column by column."""
    if len(tiles) == 1:
        return np.asarray(tiles[0])
    scene, (height, width) = np.empty(shape, np.uint8), tiles[0].shape[:2]
    for number, tile in enumerate(tiles):
        column, row = divmod(number, shape[0] // height)
        scene[row * height : (row + 1) * height, column * width : (column + 1) * width] = tile
    return scene


def learn_template(
    model: ObjectModel, label: str, members: Sequence[Picture], backgrounds: Sequence[Picture]
) -> CategoryTemplate:
    """Fits a template to the parts of the label's views. `members` are crops that gave no view."""
    views, random = model.views_of(label), np.random.default_rng(0)
    parts = _parts(model.network, Particles.at(model.tops[views], model.top_poses[views]))
    template = CategoryTemplate(parts.vertex, parts.pose, np.zeros(0))
    others = list(backgrounds[: CATEGORY.max_pictures])

    def read(picture: Picture) -> Pixels:
        return in_colour(working_picture(picture, model.unit))

    positives, negatives = [], []
    for crop in map(read, members[: CATEGORY.max_pictures]):
        placed = _training_messages(template, model.network, crop, random, CATEGORY.misplaced_poses)
        negatives.append(placed[:, 1:])
        positives.append(placed[:, :1])
        degraded = _degraded(crop, read(others[random.integers(len(others))]), random)
        for variant in (crop[:, ::-1], degraded):
            positives.append(_training_messages(template, model.network, variant, random, 0))
    negatives += [
        _training_messages(template, model.network, read(each), random, CATEGORY.misplaced_poses)
        for each in others
    ]
    template = _fitted(template, positives, negatives)

    model = replace(model, category_templates={label: template})
    finders = ObjectFinder(model), ObjectFinder(model, scales=(1, 1), max_angle_deg=0)
    for n, scene in enumerate(tiled_scenes(backgrounds, model.unit, CATEGORY.mining_scenes)):
        finder = finders[n % 2]
        evidence = finder.observe(scene)
        view_poses = model.view_poses_of(evidence.category_proposals(finder.limits))[1]
        hardest = np.argsort(-template.rigid_scores(evidence, view_poses))[
            : CATEGORY.negatives_per_scene
        ]
        negatives.append(template.messages(evidence, view_poses[hardest]))
        del evidence  # frees a large scene's memory before the next is analysed
    return _fitted(template, positives, negatives)


def _parts(network: MarkovNetwork, tops: Particles) -> Particles:
    """Returns the descendants of `tops` in the layer of template parts, with their poses."""
    vertex, pose, parts = tops.vertex, tops.pose, Particles.none()
    while len(vertex):
        layer = network.layer[vertex]
        parts = parts.joined(Particles.at(vertex, pose).take(layer == CATEGORY.part_layer))
        higher = layer > CATEGORY.part_layer
        links = network.tables.child_start[vertex[higher], None] + np.arange(2)
        pose = poses.compose(pose[higher, None], network.link_pose[links]).reshape(-1, 7)
        vertex = network.link[links.ravel(), 1]
    return parts


def _degraded(crop: Pixels, background: Pixels, random: np.random.Generator) -> Pixels:
    """Lowers a crop's contrast and hides a strip of it, as happens to objects in real scenes."""
    height, width = crop.shape[:2]
    contrast = random.uniform(0.4, 0.9)
    degraded = cv2.convertScaleAbs(
        crop, alpha=contrast, beta=(1 - contrast) * random.uniform(40, 160)
    )
    left = random.integers(width)
    strip = np.s_[:, left : left + random.integers(width // 3 + 1)]
    degraded[strip] = cv2.resize(background, (width, height))[strip]
    return degraded


def _training_messages(
    template: CategoryTemplate,
    network: MarkovNetwork,
    pixels: Pixels,
    random: np.random.Generator,
    misplaced: int,
) -> Floats:
    """Returns the parts' messages at the picture's centre, and at `misplaced` poses beside it."""
    height, width = pixels.shape[:2]
    rim, side = min(height, 160) // 2, min(width, 160) // 2
    tiled = cv2.copyMakeBorder(pixels, rim, rim, side, side, cv2.BORDER_WRAP)
    seen, _ = observe_picture(tiled, np.ones(1, np.float32))
    turn = random.uniform(0, 2 * np.pi, 1 + misplaced)
    reach = np.r_[0, random.uniform(0.25, 0.5, misplaced)]
    x = tiled.shape[1] / 2 - 0.5 + width * reach * np.cos(turn)
    y = tiled.shape[0] / 2 - 0.5 + height * reach * np.sin(turn)
    return template.messages(Propagation(network, indexed_scene(seen)), poses.planar(x, y))


def _fitted(
    template: CategoryTemplate, positives: Sequence[Floats], negatives: Sequence[Floats]
) -> CategoryTemplate:
    """Fits the rigid and the loose weights by ridge regression, with targets of 1 and 0."""
    both, weights = np.hstack([*positives, *negatives]), []
    target = (np.arange(both.shape[1]) < sum(each.shape[1] for each in positives)).astype(
        np.float32
    )
    for messages in both:
        mean = messages.mean(0)
        centred = messages - mean
        covariance = centred.T @ centred
        covariance += (
            CATEGORY.ridge
            * covariance.diagonal().mean() ** 0.5
            * np.eye(len(covariance), dtype=np.float32)
        )
        weight = np.linalg.solve(covariance, centred.T @ target)
        weights.append(np.r_[weight, target.mean() - mean @ weight])
    return template._replace(weight=np.array(weights, np.float32))
