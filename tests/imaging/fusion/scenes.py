"""Small made-up scenes, and ways to hand arrays to the kernels."""

import cv2
import numpy as np
from hypothesis import strategies as st

from fusenode.imaging.fusion import ImageFusion
from fusenode.imaging.fusion.pyramid import repeat_edges
from fusenode.jit.planes import plane
from testbed.fusion_data import read_pairs
from testbed.needs import shared_data

SHAPE = (240, 320)
SHAPES = st.tuples(st.integers(1, 40), st.integers(1, 80))
SEEDS = st.integers(0, 2**32 - 1)


def texture(seed, contrast, shape=SHAPE):
    """Zero-mean, with detail at every scale, as natural pictures have."""
    random = np.random.default_rng(seed)
    bands = (s * cv2.GaussianBlur(random.normal(size=shape), (0, 0), s) for s in (1, 2, 4, 8))
    field = sum(bands)
    return (field - field.mean()) * (contrast / field.std())


def box(left, width=30, rows=(70, 170), shape=SHAPE):
    """1 inside and 0 outside, through a lens."""
    mask = np.zeros(shape)
    mask[slice(*rows), left : left + width] = 1
    return cv2.GaussianBlur(mask, (0, 0), 0.8)


class Camera:
    def __init__(self, sigma=1.5):
        self._random, self._sigma = np.random.default_rng(0), sigma

    def __call__(self, scene, sigma=None):
        scene = np.broadcast_to(scene, np.shape(scene) or SHAPE)
        noise = self._random.normal(0, self._sigma if sigma is None else sigma, scene.shape)
        return np.uint8((scene + noise).round().clip(0, 255))


def fuse(visible, ir, **options):
    return np.float64(ImageFusion(**options).update(visible, ir).image)


def detail(picture, sigma=4):
    return picture - cv2.GaussianBlur(np.float64(picture), (0, 0), sigma)


def rms(values):
    return np.sqrt(np.mean(np.square(np.float64(values))))


def as_plane(values, dtype=np.float32):
    result = plane(np.shape(values), dtype)
    result[:] = values
    return result


def as_picture(levels, dtype=np.int16):
    """Grey levels in the form of the finest level (uint8) or of the others (int16)."""
    picture = as_plane(np.rint(levels * (128 if dtype == np.int16 else 1)), dtype)
    repeat_edges(picture)
    return picture


def levels_of(picture):
    return picture / (128 if picture.dtype == np.int16 else 1)


def cell_means(values, side=4):
    padded = np.pad(values, [(0, -n % side) for n in values.shape], "edge")
    return padded.reshape(len(padded) // side, side, -1, side).mean((1, 3))


def real_pairs(name, count=None):
    shared_data(f"visible-ir/{name}")
    return read_pairs(name, count)
