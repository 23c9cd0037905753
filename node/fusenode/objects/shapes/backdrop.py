"""Removes tables, floors and walls, which would match the flat side of any shape."""

import numpy as np
import scipy

from fusenode.core.arrays import Floats
from fusenode.objects.hierarchy.observations import SPACING, Observations
from fusenode.objects.shapes.parameters import SHAPES


def without_backdrop(seen: Observations, widest: float) -> Observations:
    """Drops each smooth surface that is too wide to belong to a shape `widest` units across."""
    if len(seen.points) <= SHAPES.smoothness_neighbours:
        return seen
    kept = ~_backdrop(seen.points[:, :3], seen.points[:, 3:], SHAPES.backdrop_width * widest)
    return seen._replace(
        points=seen.points[kept],
        appearance=np.ascontiguousarray(seen.appearance[:, kept]),
        crowding=seen.crowding[kept],
    )


def _backdrop(places: Floats, normals: Floats, width: float) -> np.ndarray:
    gaps, near = scipy.spatial.KDTree(places).query(places, SHAPES.smoothness_neighbours + 1)
    smooth = np.linalg.norm(normals[near].mean(1), axis=1) > SHAPES.min_smoothness
    point, nth = np.nonzero(smooth[:, None] & smooth[near] & (gaps < 2 * SPACING))
    links = scipy.sparse.coo_array(
        (np.ones(len(point), bool), (point, near[point, nth])), (len(places),) * 2
    )
    count, surface = scipy.sparse.csgraph.connected_components(links, directed=False)
    low, high = np.full((count, 3), np.inf), np.full((count, 3), -np.inf)
    np.minimum.at(low, surface, places)
    np.maximum.at(high, surface, places)
    wide = (high - low).max(1)[surface] > width

    # Points near a crease or an edge are not smooth, so they are removed if they lie in the plane
    # of a wide neighbour.
    rise = np.einsum("ijk,ijk->ij", places[:, None] - places[near], normals[near])
    return np.asarray((wide[near] & (np.abs(rise) < SPACING / 3)).any(1))
