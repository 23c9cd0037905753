"""The model that is fitted: radial distortion of the IR picture, and then a homography.

Thermal lenses are often a few percent barrel-shaped, and a homography alone then fits only one
part of the picture. With q an ideal pixel's offset from the centre in half-diagonals, the camera
shows it at

    q (1 + radial (|q|^2 - r0^2))

The neutral radius r0 keeps the picture's overall size, so the homography alone is nearly right.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.imaging.calibration import Calibration, Floats, Lens, Size, inverse
from fusenode.imaging.registration.geometry import Overlap, centre_of, similarity
from fusenode.imaging.registration.parameters import REGISTRATION


def radial_displacement(ideal: Floats, size: Size) -> Floats:
    """How far pixels (..., 2) move for each unit of `radial`."""
    offsets = ideal - centre_of(size)
    squares = np.einsum("...i,...i", offsets, offsets) / (math.hypot(*size) / 2) ** 2
    return np.asarray(offsets * (squares[..., None] - REGISTRATION.neutral_radius_squared))


class RadialHomography(NamedTuple):
    """A homography from ideal IR pixels to visible ones, and the IR lens's radial distortion."""

    homography: Floats
    radial: float = 0.0

    def applied_to(self, rig: Calibration) -> Calibration:
        """Returns `rig` with this mapping.

        The result's homography is the best approximation without distortion. Strong distortion is
        also kept, as the IR's lens, unless the rig has one already.
        """
        assert rig.visible_size
        assert rig.ir_size
        overlap = Overlap(self.homography, rig.visible_size, rig.ir_size)
        observed = overlap.points + self.radial * radial_displacement(overlap.points, rig.ir_size)
        ideal_to_observed = np.asarray(cv2.findHomography(overlap.points, observed)[0], np.float64)
        lens = rig.ir_lens
        if abs(self.radial) > REGISTRATION.min_saved_radial and not lens:
            lens = self._lens(rig.ir_size, ideal_to_observed)
        return replace(
            rig, ir_to_visible=self.homography @ inverse(ideal_to_observed), ir_lens=lens
        )

    def _lens(self, size: Size, ideal_to_observed: Floats) -> Lens:
        """Returns the same distortion in OpenCV's form, gain q (1 + k1 |q|^2)."""
        gain = 1 - self.radial * REGISTRATION.neutral_radius_squared
        camera, ideal = (
            similarity(np.zeros(2), centre_of(size), scale * math.hypot(*size) / 2)
            for scale in (gain, 1)
        )
        distortion = np.array([self.radial / gain, 0, 0, 0])
        return Lens(camera, distortion, size=size, ideal_matrix=ideal_to_observed @ ideal)
