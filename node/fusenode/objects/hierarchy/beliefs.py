"""What a model makes of one picture: its network's messages, its colours and its patches."""

import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.colours import ColourEvidence
from fusenode.objects.hierarchy.edges import observe_picture
from fusenode.objects.hierarchy.observations import scene_of
from fusenode.objects.hierarchy.propagation import Budget, Particles, Propagation
from fusenode.objects.hough_forest.patches import Sighting, sight
from fusenode.objects.model import ObjectModel

_KIND_BUDGET = Budget(per_primitive=24, particles=80_000, narrowing=0.7, regions=1)
_KIND_POSES = 150  # for each scale
_VIEWS_TRIED, _VIEWS_KEPT = 96, 3  # poses for each sighting


class Beliefs(Propagation):
    def __init__(self, model: ObjectModel, pixels: Pixels, scales: Floats) -> None:
        """`pixels` is in network units."""
        self.sightings = sight(model.patches, pixels, scales)  # first, while little memory is held
        super().__init__(model.network, scene_of(model.network, observe_picture(pixels, scales)[0]))
        self.model, self._colours = model, ColourEvidence(pixels, model.palettes)

    def contrast(self, views: Ints, frames: Floats) -> Floats:
        model = self.model
        return self._colours.contrast(model.label_numbers[views], model.spots[views], frames)

    def on_parts_of_kinds(self, limits: Floats) -> Particles:
        """A member may match no one view, so its parts also propose the kind's vertex directly."""
        model, drawn, everywhere = self.model, Particles.none(), np.arange(len(self.scene.points))
        for label, kind in model.kinds.items():
            allowed = self.network.beneath(kind.vertex)
            parts = self.grown(kind.vertex, _KIND_BUDGET, everywhere, allowed)
            frames = kind.proposed(parts, limits, _KIND_POSES * len(self.scene.scales))
            views = np.full(len(frames), model.views_of(label)[0])
            drawn = drawn.joined(model.particles_at(views, frames))
        return drawn

    def beneath(self, sighting: Sighting, limits: Floats) -> Particles:
        """Downward from an object's vertex: its views that best fit where the patches put it."""
        model, random = self.model, np.random.default_rng(0)
        own = model.views_of(model.labels[sighting.label])
        views, (x, y, width, height) = np.resize(own, max(_VIEWS_TRIED, len(own))), sighting.box
        side = (width * height) ** 0.5
        noise = random.normal(0, (side / 16, side / 16, 0.15, 0.1), (len(views), 4))
        starts = noise + np.array([x + width / 2, y + height / 2, 0, 1])
        starts[:, 3] *= side / model.sides[views]
        drawn = model.particles_at(views, poses.planar(*np.clip(starts, *limits).T))
        self.weigh(drawn, steps=3)
        drawn = drawn.take(np.argsort(-drawn.weight, kind="stable")[:_VIEWS_KEPT])
        self.sweep(drawn)
        return drawn
