"""Thermal frames for the tests: made-up ones in kelvin x 100, and the public raw sets."""

import cv2
import numpy as np

from fusenode.imaging.thermal import ThermalConditioner, ThermalSettings
from testbed.needs import shared_data

SHAPE = (120, 160)


def landscape(seed=0, level=29000, spread=150, shape=SHAPE):
    field = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), 5)
    return level + spread * (field - field.mean()) / field.std()


def filmed(scenes, noise=5.0):
    random = np.random.default_rng(1)
    noisy = (scene + random.normal(0, noise, scene.shape) for scene in scenes)
    return [frame.round().clip(0, 65535).astype(np.uint16) for frame in noisy]


def conditioned(frames, **settings):
    """The pictures, as signed numbers that can be subtracted."""
    conditioner = ThermalConditioner(ThermalSettings(**settings))
    return np.array([conditioner.update(frame).image for frame in frames], int)


def recorded(name):
    files = sorted(shared_data(f"visible-ir/{name}/ir").iterdir())
    return [cv2.imread(str(file), cv2.IMREAD_UNCHANGED) for file in files]
