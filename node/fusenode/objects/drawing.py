"""Draws detections, and the learned hierarchy."""

from collections.abc import Sequence

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.objects.detection import Detection
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.edges import colours_of
from fusenode.objects.model import ObjectModel
from fusenode.objects.pictures import in_colour

_SEEN, _INFERRED, _TEXT, _LINK = (154, 211, 95), (84, 180, 255), (239, 233, 230), (90, 75, 65)
_TILE, _ROW, _COLUMNS, _LEGEND = 92, 124, 14, 230


def annotated(pixels: Pixels, found: Sequence[Detection]) -> Pixels:
    """Draws the detections on a copy. Seen parts are green dots; inferred ones are orange rings."""
    picture = in_colour(pixels).copy()
    for each in found:
        x, y, width, height = map(round, each.box or (0, 0, 0, 0))
        cv2.rectangle(picture, (x, y), (x + width, y + height), _SEEN, 1)
        _write(picture, f"{each.label} {each.score:.2f}", max(x, 0), max(y - 5, 12))
        for part in each.parts if each.pose is None else ():
            colour, thickness = (_SEEN, cv2.FILLED) if part.seen else (_INFERRED, 1)
            cv2.circle(picture, list(map(round, part.position)), 4, colour, thickness, cv2.LINE_AA)
    return picture


def hierarchy_picture(model: ObjectModel) -> Pixels:
    """Draws a row for each layer: one view of each object, and below it its most shared parts."""
    network, layers = model.network, model.layers()
    picture = np.full((network.depth * _ROW, _LEGEND + _COLUMNS * (_TILE + 6), 3), 22, np.uint8)
    uses = np.bincount(network.link[:, 1], minlength=len(network))
    first_views = [int(model.views_of(label)[0]) for label in model.labels[:_COLUMNS]]
    above: dict[int, tuple[int, Floats]] = {}  # each drawn vertex's left edge and pose
    for layer in reversed(range(network.depth)):
        top = (network.depth - 1 - layer) * _ROW + 20
        views = [view for view in first_views if network.layer[model.tops[view]] == layer]
        row = {int(model.tops[view]): model.top_poses[view] for view in views}
        links = [np.flatnonzero(network.link[:, 0] == parent) for parent in above]
        ranked = [own[np.argsort(-uses[network.link[own, 1]])] for own in links]
        drawn = np.array(ranked, int).T.ravel()[: _COLUMNS - len(row)]
        for link in sorted(drawn, key=lambda link: above[network.link[link, 0]][0]):
            parent, child = network.link[link].tolist()
            row.setdefault(child, poses.compose(above[parent][1], network.link_pose[link]))
        below = {v: (_LEGEND + n * (_TILE + 6), pose) for n, (v, pose) in enumerate(row.items())}
        for parent, child in network.link[np.concatenate([np.zeros(0, int), *links])].tolist():
            if child in below:
                start = above[parent][0] + _TILE // 2, top - _ROW + _TILE
                cv2.line(picture, start, (below[child][0] + _TILE // 2, top), _LINK, 1, cv2.LINE_AA)
        for vertex, (left, pose) in below.items():
            picture[top : top + _TILE, left : left + _TILE] = _tile(model, vertex, pose)
            if vertex in model.view_of_top:
                _write(picture, model.views[model.view_of_top[vertex]].label[:11], left, top - 5)
            elif uses[vertex] > 1:
                _write(picture, f"x{uses[vertex]}", left + 2, top + 13)
        lines = [
            f"layer {layer}",
            *(f"{n} {k.replace('_', ' ')}" for k, n in layers[layer].items()),
        ]
        for n, line in enumerate(lines):
            _write(picture, line, 10, top + 20 + 18 * n)
        above = below
    return picture


def _tile(model: ObjectModel, vertex: int, pose: Floats) -> Pixels:
    """Draws each primitive as a stroke along its edge, in the colour beside that edge."""
    primitives, points = model.network.leaves_of(vertex)
    places, normals = (poses.rotate(pose, part)[:, :2] for part in (points[:, :3], points[:, 3:]))
    places = places - (places.min(0) + places.max(0)) / 2
    zoom = _TILE / (2 * np.abs(places).max() + 14)
    colours = np.full((len(points), 3), 200)
    if model.planar:
        colours = colours_of(model.network.appearance[primitives])
    tile = np.full((_TILE, _TILE, 3), 48, np.uint8)
    for place, (nx, ny), colour in zip(places, normals, colours.tolist(), strict=True):
        ends = ((place + np.outer([-3, 3], [-ny, nx])) * zoom + _TILE / 2).round().astype(int)
        cv2.line(tile, ends[0], ends[1], colour, max(round(1.5 * zoom), 1), cv2.LINE_AA)
    return tile


def _write(picture: Pixels, text: str, x: int, y: int) -> None:
    for shift, colour in ((1, (0, 0, 0)), (0, _TEXT)):
        place = x + shift, y + shift
        cv2.putText(picture, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)
