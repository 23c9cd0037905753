"""Gathers the evidence in one picture: from the hierarchy, the colours and the Hough forests."""

import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.colours import ColourEvidence
from fusenode.objects.hierarchy.edges import observe_picture
from fusenode.objects.hierarchy.observations import scene_with_rarity
from fusenode.objects.hierarchy.propagation import Particles, Propagation
from fusenode.objects.hough_forest.forest import HoughPeak, find_peaks
from fusenode.objects.model import ObjectModel
from fusenode.objects.part_templates.parameters import CATEGORY
from fusenode.objects.search.parameters import SEARCH


class PictureEvidence(Propagation):
    """Belief propagation on one picture, with that picture's colours and Hough peaks."""

    def __init__(self, model: ObjectModel, pixels: Pixels, scales: Floats) -> None:
        """`pixels` is in network units."""
        # The forests run first, while little other memory is in use.
        self.peaks = find_peaks(model.hough_forests, pixels, scales)
        super().__init__(
            model.network, scene_with_rarity(model.network, observe_picture(pixels, scales)[0])
        )
        self.model, self._colours = model, ColourEvidence(pixels, model.palettes)

    def contrast(self, views: Ints, view_poses: Floats) -> Floats:
        """Returns the colour evidence for each view at its pose."""
        model = self.model
        return self._colours.contrast(model.label_numbers[views], model.spots[views], view_poses)

    def category_proposals(self, limits: Floats) -> Particles:
        """Lets the parts of each category template vote for poses, and returns top particles.

        This finds members of a category that match none of the taught views as a whole.
        """
        model, drawn, everywhere = self.model, Particles.none(), np.arange(len(self.scene.points))
        for label, template in model.category_templates.items():
            allowed = self.network.descendants(template.vertex)
            parts = self.infer(template.vertex, CATEGORY.budget, everywhere, allowed)
            view_poses = template.voted_poses(
                parts, limits, CATEGORY.poses_per_scale * len(self.scene.scales)
            )
            views = np.full(len(view_poses), model.views_of(label)[0])
            drawn = drawn.joined(model.particles_at(views, view_poses))
        return drawn

    def particles_at_peak(self, peak: HoughPeak, limits: Floats) -> Particles:
        """Returns top particles for the views that best fit the picture at a Hough peak."""
        model, random = self.model, np.random.default_rng(0)
        own = model.views_of(model.labels[peak.label])
        views = np.resize(own, max(SEARCH.poses_per_peak, len(own)))
        x, y, width, height = peak.box
        side = (width * height) ** 0.5
        noise = random.normal(0, (side / 16, side / 16, 0.15, 0.1), (len(views), 4))
        starts = noise + np.array([x + width / 2, y + height / 2, 0, 1])
        starts[:, 3] *= side / model.sides[views]
        drawn = model.particles_at(views, poses.planar(*np.clip(starts, *limits).T))
        self.weigh(drawn, steps=3)
        drawn = drawn.take(np.argsort(-drawn.weight, kind="stable")[: SEARCH.poses_kept_per_peak])
        self.sweep(drawn)
        return drawn
