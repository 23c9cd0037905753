"""Gathers the evidence in one picture: from the hierarchy, the colours and the votes."""

from collections.abc import Sequence

import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.objects.boxes import Box, covered
from fusenode.objects.hierarchy import poses
from fusenode.objects.hierarchy.colours import ColourEvidence
from fusenode.objects.hierarchy.edges import observe_picture
from fusenode.objects.hierarchy.observations import scene_with_rarity
from fusenode.objects.hierarchy.propagation import Particles, Propagation
from fusenode.objects.hough_forest.forest import find_peaks
from fusenode.objects.model import ObjectModel
from fusenode.objects.part_templates.parameters import CATEGORY
from fusenode.objects.patches import search
from fusenode.objects.patches.voter import Peak, Role, Voter
from fusenode.objects.search.parameters import SEARCH


class PictureEvidence(Propagation):
    """Belief propagation on one picture, with that picture's colours and peaks of votes."""

    def __init__(self, model: ObjectModel, pixels: Pixels, scales: Floats, limits: Floats) -> None:
        """`pixels` is in network units. `limits` (2, 4) bounds x, y, angle and scale."""
        # The forests run first, while little other memory is in use.
        self.peaks = find_peaks(model.hough_forests, pixels, scales)
        self._voted: list[tuple[Voter, Peak]] = []
        self.is_searched = self._has_close_ups = False
        self._pixels, self._limits = pixels, limits
        self._strengths: dict[tuple[float, ...], float] = {}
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

    @property
    def voted_peaks(self) -> list[Peak]:
        """The peaks from `search_by_votes`, or else from `follow_by_votes`."""
        return [peak for _, peak in self._voted]

    def search_by_votes(self) -> None:
        """Lets the whole picture's patches vote, unless they already have."""
        if self.model.backbone and not self.is_searched:
            voters, self.is_searched = self.model.voters, True
            self._voted = search.find_peaks(self.model.backbone, voters, self._pixels, self._limits)

    def add_close_ups(self) -> bool:
        """Extends a search to the labels from close-ups. Returns whether that added a peak."""
        if self._has_close_ups or not (self.is_searched and self.model.backbone):
            return False
        voters, self._has_close_ups = self.model.voters, True
        found = search.find_close_ups(self.model.backbone, voters, self._pixels, self._limits)
        self._voted += found
        return bool(found)

    def follow_by_votes(self, tops: Particles) -> None:
        """Lets only the patches around the `tops` vote, if the picture has not been searched."""
        model, tried = self.model, list[Peak]()
        if self.is_searched or not model.backbone:
            return
        self._voted = []
        views, view_poses = model.view_poses_of(tops.take(np.argsort(-tops.weight, kind="stable")))
        for view, view_pose in zip(views.tolist(), view_poses, strict=True):
            if model.role_of(view) not in (Role.FRAMED, Role.CATEGORY):
                continue
            expected, voter = self._expected(view, view_pose), model.voter_of_view[view]
            same = (each for each in tried if each.label == expected.label)
            if all(covered(each.box, expected.box) < SEARCH.same_place_overlap for each in same):
                tried.append(expected)
                peak = search.followed(model.backbone, voter, self._pixels, expected, self._limits)
                self._voted += [(voter, peak)] if peak.strength else []

    def vote_strength(self, view: int, view_pose: Floats) -> float:
        """Returns how strongly the patches vote for a view that has a voter, at that pose."""
        key = (view, *view_pose.tolist())  # a picture may be interpreted several times
        if key not in self._strengths and (backbone := self.model.backbone):
            voter, expected = self.model.voter_of_view[view], self._expected(view, view_pose)
            self._strengths[key] = search.checked(backbone, voter, self._pixels, expected).strength
        return self._strengths[key]

    def particles_at_peaks(self) -> Particles:
        """Returns top particles for the views that best fit the picture at each peak of votes."""
        model, drawn, max_angle = self.model, Particles.none(), float(self._limits[1, 2])
        for label, _, box in self.peaks:
            drawn = drawn.joined(self._fitted(model.views_of(model.labels[label]), box, [0]))
        for voter, peak in self._voted:
            own = voter.views[model.label_numbers[voter.views] == peak.label]
            is_close_up = voter.role_of(peak.label) == Role.CLOSE_UP
            angles = (
                np.linspace(-max_angle, max_angle, SEARCH.angles_per_peak)
                if is_close_up
                else [peak.angle]
            )
            drawn = drawn.joined(self._fitted(own, peak._replace(angle=0).box, angles))
        return drawn

    def _expected(self, view: int, view_pose: Floats) -> Peak:
        extent = np.ptp(self.model.views[view].outline, axis=0) * poses.scale_of(view_pose)
        label = int(self.model.label_numbers[view])
        return Peak(label, 0, view_pose[:2], extent, float(poses.angle_of(view_pose)))

    def _fitted(self, own: Ints, box: Box, angles: Sequence[float] | Floats) -> Particles:
        model, random, limits = self.model, np.random.default_rng(0), self._limits
        views = np.resize(own, max(SEARCH.poses_per_peak, len(own) * len(angles)))
        x, y, width, height = box
        side = (width * height) ** 0.5
        noise = random.normal(0, (side / 16, side / 16, 0.15, 0.1), (len(views), 4))
        starts = noise + np.array([x + width / 2, y + height / 2, 0, 1])
        starts[:, 2] += np.take(angles, np.arange(len(views)) // len(own), mode="wrap")
        starts[:, 3] *= side / model.sides[views]
        drawn = model.particles_at(views, poses.planar(*np.clip(starts, *limits).T))
        self.weigh(drawn, steps=3)
        drawn = drawn.take(np.argsort(-drawn.weight, kind="stable")[: SEARCH.poses_kept_per_peak])
        self.sweep(drawn)
        return drawn
