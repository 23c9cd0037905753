"""Point clouds, and their observations: evenly spaced points with normals and local curvature."""

from dataclasses import dataclass

import numpy as np
import scipy

from fusenode.core.arrays import Floats, Ints
from fusenode.core.errors import InputError
from fusenode.objects.boxes import Box
from fusenode.objects.hierarchy.network import APPEARANCE_SIZE
from fusenode.objects.hierarchy.observations import SPACING, Observations
from fusenode.objects.shapes.parameters import SHAPES

Intrinsics = tuple[float, float, float, float]  # fx, fy, cx, cy

MAX_SLOPE = 2.0  # the widest angle from a camera's axis, as a tangent
_MAX_POINTS = 400_000


@dataclass(frozen=True, eq=False)
class Cloud:
    """A 3D point cloud, from a scan, a mesh or a depth image.

    Attributes:
        points: The (n, 3) positions, in metres.
        normals: The (n, 3) outward normals. Without them, the surface is taken to face the sensor
            at the origin, or to bulge outward if it surrounds the origin.
        depth: The depth image in metres, if the points came from one.
        intrinsics: That image's fx, fy, cx and cy, in pixels.
    """

    points: Floats
    normals: Floats | None = None
    depth: Floats | None = None
    intrinsics: Intrinsics | None = None

    @classmethod
    def from_depth(cls, depth: np.ndarray, intrinsics: Intrinsics) -> "Cloud":
        """Makes a cloud from a depth image.

        Args:
            depth: Integer millimetres or floating-point metres, as in ROS. 0 means no reading.
            intrinsics: The camera's fx, fy, cx and cy, in pixels.

        Raises:
            InputError: The image is 8-bit or has several channels, or the intrinsics are unusable.
        """
        if depth.ndim != 2 or depth.dtype == np.uint8:
            raise InputError("that is not a depth image; give 16-bit millimetres or float metres")
        fx, fy, cx, cy = intrinsics
        if not (np.isfinite(intrinsics).all() and fx > 0 and fy > 0):
            raise InputError("the intrinsics are unusable; give fx,fy,cx,cy in pixels")
        metres = np.nan_to_num(depth / (1.0 if depth.dtype.kind == "f" else 1000.0), posinf=0)
        rows, columns = np.nonzero(metres > 0)
        z = metres[rows, columns]
        return cls(
            np.c_[(columns - cx) * z / fx, (rows - cy) * z / fy, z], None, metres, intrinsics
        )

    @classmethod
    def from_mesh(cls, vertices: Floats, triangles: Ints) -> "Cloud":
        """Samples points and normals evenly from a mesh.

        Args:
            vertices: The (n, 3) positions, in metres.
            triangles: The (m, 3) indices of each triangle's vertices.

        Raises:
            InputError: The mesh has no area.
        """
        corners = vertices[triangles]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        areas = np.linalg.norm(normals, axis=1)
        if not 0 < areas.sum() < np.inf:
            raise InputError("the mesh has no surface; export it again")
        if ((corners[:, 0] - vertices.mean(0)) * normals).sum() < 0:  # wound inside out
            normals = -normals
        random = np.random.default_rng(0)
        faces = random.choice(len(areas), SHAPES.mesh_samples, p=areas / areas.sum())
        shares = random.dirichlet(np.ones(3), SHAPES.mesh_samples)
        return cls((corners[faces] * shares[..., None]).sum(1), normals[faces] / areas[faces, None])

    def pixels_of(self, points: Floats) -> Floats:
        """Projects (n, 3) points in metres to pixels. Without intrinsics, it returns zeros."""
        lens = np.array(self.intrinsics or (0, 0, 0, 0))
        return np.asarray(points[:, :2] / np.maximum(points[:, 2:], 1e-6) * lens[:2] + lens[2:])

    def box_of(self, points: Floats) -> Box | None:
        """Returns the box in pixels around (n, 3) points, or None if there is no depth image."""
        if self.depth is None:
            return None
        pixels = self.pixels_of(points)
        (x, y), (width, height) = pixels.min(0).tolist(), np.ptp(pixels, axis=0).tolist()
        return x, y, width, height


def observe_surface(cloud: Cloud, unit: float) -> Observations:
    """Returns the cloud's oriented points in network units, described by their curvature."""
    places, hints = _evenly_spaced(cloud, unit)
    if len(places) > _MAX_POINTS:
        raise InputError("the scene is too large for the model; crop it, or check its units")
    if len(places) <= SHAPES.rings[-1]:
        places = hints = np.zeros((0, 3))
    near = scipy.spatial.KDTree(places).query(places, SHAPES.rings[-1] + 1)[1]
    offsets = (places[near] - places[:, None]).astype(np.float32)
    normals = _plane_normals(offsets[:, : SHAPES.normal_neighbours])
    normals *= np.where((normals * hints).sum(1) < 0, -1, 1)[:, None]

    # How steeply each ring of neighbours falls away from the tangent plane, and how unevenly.
    slopes = (offsets[:, 1:] @ normals[..., None])[..., 0] / np.linalg.norm(offsets[:, 1:], axis=2)
    appearance = np.zeros((1, len(places), APPEARANCE_SIZE), np.float32)
    for n, ring in enumerate(np.split(slopes, SHAPES.rings[:-1], axis=1)):
        appearance[0, :, 2 * n : 2 * n + 2] = (
            SHAPES.curvature_gain * np.c_[ring.mean(1), ring.std(1)]
        )
    dense = np.linalg.norm(offsets[:, SHAPES.normal_neighbours], axis=1) < 4 * SPACING
    points = np.c_[places, normals][dense].astype(np.float32)
    appearance = np.ascontiguousarray(appearance[:, dense])
    crowding = np.zeros(len(points), np.float32)
    return Observations(points, appearance, np.ones(1, np.float32), crowding, 0.05, False)


def _plane_normals(neighbourhoods: Floats) -> Floats:
    """Fits a plane to each of (n, k, 3) neighbourhoods. The normals' signs are arbitrary."""
    centred = neighbourhoods - neighbourhoods.mean(1, keepdims=True)
    return np.asarray(np.linalg.eigh(centred.transpose(0, 2, 1) @ centred)[1][..., 0])


def _evenly_spaced(cloud: Cloud, unit: float) -> tuple[Floats, Floats]:
    """Returns the mean of each voxel's points in network units, and a rough outward direction."""
    points = cloud.points / unit
    if not len(points):
        return points, points
    cells = np.floor(points / SPACING).astype(np.int64) & 0xFFFFF
    _, voxel, counts = np.unique(cells @ [1 << 40, 1 << 20, 1], False, True, True)

    def means(values: Floats) -> Floats:
        return np.stack([np.bincount(voxel, column) / counts for column in values.T], 1)

    places = means(points)
    if cloud.normals is not None:
        return places, means(cloud.normals)
    if cloud.depth is not None or faces_origin(places):
        return places, -places
    return places, _outward(places - places.mean(0))


def faces_origin(points: Floats) -> bool:
    """Guesses whether the sensor was at the origin: the scan is far off, or lies along z."""
    centre = points.mean(0)
    afar = np.linalg.norm(centre) > np.linalg.norm(np.ptp(points, axis=0)) / 2
    return bool(afar or in_view(points * np.sign(centre[2])).all())


def in_view(points: Floats) -> np.ndarray:
    """Returns which points a wide-angle camera at the origin sees when it looks along z."""
    return np.asarray(np.abs(points[:, :2]).max(1) < MAX_SLOPE * points[:, 2])


def _outward(places: Floats) -> Floats:
    """Estimates outward directions: the convex side of a partial scan, or away from the centre."""
    near = scipy.spatial.KDTree(places).query(places, min(SHAPES.normal_neighbours, len(places)))[1]
    normals = _plane_normals(places[near.reshape(len(places), -1)])
    shares, axes = np.linalg.eigh(normals.T @ normals / len(places))
    side = axes[:, 2]
    normals *= np.sign(normals @ side)[:, None]
    side = normals.mean(0)
    bulge = (normals * places).sum(1)
    if abs(bulge.mean()) < 0.4 * np.abs(bulge).mean() and shares[2] < 0.8:
        return places
    return np.tile(side * np.sign(bulge.mean()), (len(places), 1))
