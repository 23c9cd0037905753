"""Checks a shape's pose against the scanned surface and the sensor's lines of sight."""

import math

import cv2
import numpy as np
import scipy

from fusenode.core.arrays import Floats
from fusenode.objects.hierarchy.observations import SPACING
from fusenode.objects.shapes.parameters import SHAPES
from fusenode.objects.shapes.surfaces import MAX_SLOPE, Cloud, faces_origin, in_view


class PoseVerifier:
    """Checks poses in one scene. A scan taken from the origin is first made a depth image."""

    def __init__(self, cloud: Cloud, observed: Floats, unit: float) -> None:
        """`observed` (n, 6) are the cloud's oriented points, in network units."""
        self._spacing, self._step, self._turn = SPACING * unit, 2 * SPACING * unit, np.eye(3)
        if cloud.depth is None and len(cloud.points) and faces_origin(cloud.points):
            direction = cloud.points.mean(0)
            turn = scipy.spatial.transform.Rotation.align_vectors(direction, [0, 0, 1])[0]
            self._turn = turn.as_matrix()
            cloud = _rendered(cloud.points @ self._turn, self._spacing)
        self._image = cloud
        self._places = scipy.spatial.KDTree(observed[:, :3] * unit @ self._turn)
        self._normals = observed[:, 3:] @ self._turn
        if cloud.depth is not None:
            self._depth = np.where(cloud.depth > 0, cloud.depth, np.inf).astype(np.float32)
            self._nearest = cv2.erode(self._depth, np.ones((3, 3), np.uint8))

    def consistency(self, points: Floats, normals: Floats) -> float:
        """Returns 1 if the scan agrees with these points (in metres), and down to 0 if not."""
        points, normals = points @ self._turn, normals @ self._turn
        if self._fit(points, normals) < SHAPES.min_fit:
            return 0.0
        if self._overhang(points, normals) > SHAPES.max_overhang:
            return 0.0
        if self._image.depth is None:
            return 1.0
        solid = max(1 - SHAPES.seen_through_penalty * self._seen_through(points), 0)
        return solid * (1 - SHAPES.no_step_penalty * self._outline_without_step(points, normals))

    def _fit(self, points: Floats, normals: Floats) -> float:
        """Returns the fraction of the visible points that lie on the scan.

        At least half of the points that face the sensor count as visible, even if they are hidden.
        """
        gaps, nearest = self._places.query(points)
        heights = np.abs(((self._places.data[nearest] - points) * normals).sum(1))
        cosines = (self._normals[nearest] * normals).sum(1)
        slack = self._spacing / 2
        # Without lines of sight, points near the scan count as visible.
        if self._image.depth is None:
            exposed = facing = (gaps < self._step) & (cosines > -SHAPES.min_facing_cosine)
        else:
            ranges, depths = np.linalg.norm(points, axis=1), self._sampled(self._depth, points)
            facing = (points * normals).sum(1) < -SHAPES.min_facing_cosine * ranges
            exposed = facing & np.isfinite(depths) & (depths > points[:, 2] - self._step)
            slack = max(slack, SHAPES.range_noise * float(ranges.mean()))
        on = (gaps < 2 * slack) & (heights < slack) & (cosines > SHAPES.min_normal_cosine)
        return float((on & exposed).sum() / max(exposed.sum(), facing.sum() / 2, 1))

    def _overhang(self, points: Floats, normals: Floats) -> float:
        """Returns how much surface continues smoothly beyond the shape, relative to that on it.

        A small shape fits the corner of a box, but the box's sides go on where the shape ends.
        A thing that touches or hides the shape meets it at a crease or a step, and is not counted.
        """
        reach = SHAPES.overhang_reach * self._spacing
        gaps, nearest = scipy.spatial.KDTree(points).query(
            self._places.data, distance_upper_bound=reach
        )
        if len(rows := np.flatnonzero(np.isfinite(gaps))) <= SHAPES.overhang_neighbours:
            return 0.0
        places, own = self._places.data[rows], self._normals[rows]
        is_beyond = gaps[rows] > self._step
        reached = ~is_beyond & ((own * normals[nearest[rows]]).sum(1) > SHAPES.min_normal_cosine)
        on_shape = reached.sum()
        lengths, near = scipy.spatial.KDTree(places).query(places, SHAPES.overhang_neighbours + 1)
        rises = np.abs(np.einsum("ijk,ik->ij", places[near] - places[:, None], own))
        cosines = np.einsum("ijk,ik->ij", own[near], own)
        is_smooth = (lengths < self._step) & (rises < self._spacing / 2)
        is_smooth &= cosines > SHAPES.smooth_cosine
        for _ in range(math.ceil(SHAPES.overhang_reach)):
            reached |= (reached[near] & is_smooth).any(1)
        return float((reached & is_beyond).sum() / max(on_shape, 1))

    def _seen_through(self, points: Floats) -> float:
        """Returns the fraction of the points behind which the sensor saw a surface."""
        behind = self._sampled(self._nearest, points)
        return float(np.mean(np.isfinite(behind) & (behind > points[:, 2] + self._step)))

    def _outline_without_step(self, points: Floats, normals: Floats) -> float:
        """Returns the fraction of the shape's outline at which the depth does not jump."""
        rim = np.abs((points * normals).sum(1)) < 0.4 * np.linalg.norm(points, axis=1)
        beyond = points[rim] + self._step * normals[rim]
        outline = cv2.convexHull(self._image.pixels_of(points).astype(np.float32))
        pixels = self._image.pixels_of(beyond).tolist()
        beyond = beyond[[cv2.pointPolygonTest(outline, pixel, False) < 0 for pixel in pixels]]
        level = self._sampled(self._depth, beyond) < beyond[:, 2] + self._step
        return float(level.sum() / max(len(level), 1))

    def _sampled(self, image: np.ndarray, points: Floats) -> Floats:
        """Reads the image at the points. The result is infinite where there is no reading."""
        pixels = np.rint(self._image.pixels_of(points)).astype(int)
        within = pixels.clip(0, np.subtract(image.shape[::-1], 1))
        return np.where((pixels == within).all(1), image[within[:, 1], within[:, 0]], np.inf)


def _rendered(points: Floats, spacing: float) -> Cloud:
    """Renders a depth image along z, whose pixels are `spacing` wide at the median distance."""
    focal = min(float(np.median(np.linalg.norm(points, axis=1))) / spacing, SHAPES.max_focal_pixels)
    points = points[in_view(points)]
    centre = int(MAX_SLOPE * focal) + 1
    depth = np.full((2 * centre + 1,) * 2, np.inf)
    image = Cloud(points, None, depth, (focal, focal, centre, centre))
    columns, rows = np.rint(image.pixels_of(points)).astype(int).T
    np.minimum.at(depth, (rows, columns), points[:, 2])
    return image
