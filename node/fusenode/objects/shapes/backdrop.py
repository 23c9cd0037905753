"""Tables, floors and walls, which explain away the flat side of any shape that is laid on them."""

import numpy as np
import scipy

from fusenode.core.arrays import Floats
from fusenode.objects.hierarchy.observations import SPACING, Observations

_NEIGHBOURS = 12
_SMOOTH = 0.98  # the length of a neighbourhood's mean normal: they scatter by 11 degrees
_TOO_WIDE = 1.5  # times the widest shape


def without_backdrop(seen: Observations, widest: float) -> Observations:
    """Drops each smooth surface that is too wide to belong to a shape `widest` units across."""
    if len(seen.points) <= _NEIGHBOURS:
        return seen
    kept = ~_backdrop(seen.points[:, :3], seen.points[:, 3:], _TOO_WIDE * widest)
    return seen._replace(
        points=seen.points[kept],
        appearance=np.ascontiguousarray(seen.appearance[:, kept]),
        crowding=seen.crowding[kept],
    )


def _backdrop(places: Floats, normals: Floats, width: float) -> np.ndarray:
    gaps, near = scipy.spatial.KDTree(places).query(places, _NEIGHBOURS + 1)
    smooth = np.linalg.norm(normals[near].mean(1), axis=1) > _SMOOTH
    point, nth = np.nonzero(smooth[:, None] & smooth[near] & (gaps < 2 * SPACING))
    links = scipy.sparse.coo_array(
        (np.ones(len(point), bool), (point, near[point, nth])), (len(places),) * 2
    )
    count, surface = scipy.sparse.csgraph.connected_components(links, directed=False)
    low, high = np.full((count, 3), np.inf), np.full((count, 3), -np.inf)
    np.minimum.at(low, surface, places)
    np.maximum.at(high, surface, places)
    wide = (high - low).max(1)[surface] > width

    # Beside a crease or an edge nothing is smooth, but the surface goes on in the same plane.
    rise = np.einsum("ijk,ijk->ij", places[:, None] - places[near], normals[near])
    return np.asarray((wide[near] & (np.abs(rise) < SPACING / 3)).any(1))
