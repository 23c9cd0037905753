"""Similarity transforms, in the plane and in space alike.

A pose is (x, y, z, w, i, j, k): a translation t and a quaternion q. It maps p to t + q p q*, so
its scale is |q|^2. A pose in a picture has z = 0 and turns about the z axis.
"""

import numpy as np
from numpy.typing import ArrayLike

from fusenode.core.arrays import Floats

IDENTITY = np.array([0, 0, 0, 1, 0, 0, 0], np.float32)

# Hamilton's table: e_a e_b = sum over c of _PRODUCT[a, b, c] e_c, for the units 1, i, j, k.
_SIGNS = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, -1, -1, 1], [1, 1, -1, -1]], np.float32)
_PRODUCT = _SIGNS[..., None] * np.eye(4, dtype=np.float32)[np.arange(4)[:, None] ^ np.arange(4)]
# The same for e_a e_v e_b*, which is linear in the vector v.
_SANDWICH = np.einsum("avc,cbd,b->abdv", _PRODUCT, _PRODUCT, _SIGNS.diagonal())[..., 1:, 1:]
_SANDWICH = _SANDWICH.reshape(16, 9)


def planar(x: ArrayLike, y: ArrayLike, angle: ArrayLike = 0, scale: ArrayLike = 1) -> Floats:
    """`angle` is in radians, from the x axis towards the y axis."""
    root, half = np.sqrt(scale), np.divide(angle, 2)
    columns = np.broadcast_arrays(x, y, 0, root * np.cos(half), 0, 0, root * np.sin(half))
    return np.stack(columns, -1).astype(np.float32)


def facing(points: Floats) -> Floats:
    """Returns poses at oriented points (..., 6), with the x axis along each normal."""
    x, y, z = np.moveaxis(points[..., 3:], -1, 0)
    turn = np.stack([1 + x, np.zeros_like(x), -z, y], -1)
    turn[x < -0.999999] = 0, 0, 0, 1
    return np.concatenate([points[..., :3], turn / np.linalg.norm(turn, axis=-1)[..., None]], -1)


def compose(outer: Floats, inner: Floats) -> Floats:
    """Returns the pose that applies `inner` first and then `outer`."""
    turn = _pairwise(outer, inner) @ _PRODUCT.reshape(16, 4)
    return np.concatenate([apply(outer, inner[..., :3]), turn], -1)


def invert(pose: Floats) -> Floats:
    inverse = pose * np.array([0, 0, 0, 1, -1, -1, -1], np.float32) / scale_of(pose)[..., None]
    inverse[..., :3] = -rotate(inverse, pose[..., :3])
    return inverse


def apply(pose: Floats, points: Floats) -> Floats:
    return pose[..., :3] + rotate(pose, points)


def rotate(pose: Floats, vectors: Floats) -> Floats:
    """Returns q v q*, which both rotates and scales the vectors."""
    matrix = (_pairwise(pose, pose) @ _SANDWICH).reshape(*pose.shape[:-1], 3, 3)
    return np.asarray(np.einsum("...ij,...j->...i", matrix, vectors))


def _pairwise(a: Floats, b: Floats) -> Floats:
    products = a[..., 3:, None] * b[..., None, 3:]
    return products.reshape(*products.shape[:-2], 16)


def scale_of(pose: Floats) -> Floats:
    return np.asarray(np.square(pose[..., 3:]).sum(-1))


def angle_of(pose: Floats) -> Floats:
    """Returns a planar pose's angle in radians, between -pi and pi."""
    w, k = pose[..., 3], pose[..., 6]
    return np.asarray(np.arctan2(2 * w * k, w * w - k * k))


def matrix_of(pose: Floats) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotate(pose, np.eye(3)).T, pose[:3]
    return matrix
