"""Fits a mapping to the tiles' correlation surfaces S_k, and scores it.

Nine parameters t (shift, zoom, roll, stretch, shear, keystone, radial) move tile k by J_k t. With
S_k scaled to about unit variance over its shifts, and v_k = S_k(J_k t), Newton's method maximises

    sum_k max(v_k, 0)^2 / 2  +  log prior(t + t0)

on surfaces that are smoothed less and less. A tile that matches nothing has no weight.

The starting mapping differs from a similarity by t0. The prior keeps t + t0 small, as it is for two
cameras side by side. It is a Student's t, so that it still allows real stretching.

Unrelated pictures give each v_k a mean of zero, so `significance`, sum(v_k) over its standard
deviation, is a z-score.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusenode.imaging.calibration import Floats, inverse, project
from fusenode.imaging.registration.edges import Field
from fusenode.imaging.registration.geometry import jacobian
from fusenode.imaging.registration.mapping import RadialHomography, radial_displacement
from fusenode.imaging.registration.matching.tiles import REACH_PX, Tiling
from fusenode.imaging.registration.parameters import REGISTRATION


class MappingFit(NamedTuple):
    """A fitted mapping and its scores."""

    mapping: RadialHomography
    significance: float
    guess_significance: float  # The significance of the mapping that the fit started from.
    spread: float  # The matching tiles' narrowest width, which is 1 if they fill a square.


def fit_tiles(
    tiling: Tiling,
    surfaces: Field,
    smoothing_px: Sequence[float] = REGISTRATION.sharp_smoothing_px,
    *,
    fit_radial: bool = True,
) -> MappingFit | None:
    """Takes one Newton step for each smoothing. Returns None if too few tiles hold edges."""
    rms = np.sqrt(np.mean(surfaces**2, axis=(1, 2)))
    used = rms > 1e-6
    if used.sum() < REGISTRATION.min_tiles:
        return None
    scale = (rms[used] + np.median(rms[used])) / 2  # So that faint tiles stay faint.
    s = (surfaces[used] / scale[:, None, None]).astype(np.float64)
    chance = float(np.linalg.norm(rms[used] / scale))
    positions = tiling.positions()[used]
    radial_basis = (
        -radial_displacement(project(tiling.unit_to_ir(), positions), tiling.ir_size)
        / tiling.step_px
    )
    j = np.dstack([_motion_basis(positions) * tiling.extent_px / 2, radial_basis * fit_radial])
    unit_to_visible = tiling.mapping.homography @ tiling.unit_to_ir()
    t, t0 = np.zeros(9), np.append(_shape(unit_to_visible), tiling.mapping.radial)

    for sigma in smoothing_px:
        v, slope, curvature = _sample(s, j @ t, sigma)
        weight = np.maximum(v, 0) * (1 + sigma**2)  # Smoothing lowers a peak by about this much.
        prior = 1 / (
            np.square(REGISTRATION.prior_sigmas)
            + (t + t0) ** 2 / REGISTRATION.prior_degrees_of_freedom
        )
        gradient = (weight[:, None] * slope).ravel() @ j.reshape(-1, 9) - prior * (t + t0)
        stiffness = weight[:, None, None] * _absolute(curvature) @ j
        hessian = j.reshape(-1, 9).T @ stiffness.reshape(-1, 9) + np.diag(prior)
        t = t + np.linalg.solve(hessian, gradient)

    v, v_at_guess = (
        _sample(s, j @ at, REGISTRATION.scoring_smoothing_px)[0] for at in (t, np.zeros(9))
    )
    scatter = np.cov(positions.T, aweights=np.maximum(v, 0) ** 2 + 1e-9, bias=True)
    homography = unit_to_visible @ _homography(t[:8]) @ inverse(tiling.unit_to_ir())
    return MappingFit(
        RadialHomography(
            homography,
            float(np.clip((t + t0)[8], -REGISTRATION.max_radial, REGISTRATION.max_radial)),
        ),
        float(v.sum()) / chance,
        float(v_at_guess.sum()) / chance,
        math.sqrt(3 * abs(np.linalg.eigvalsh(scatter)[0])),
    )


def _motion_basis(positions: Floats) -> Floats:
    """J (tiles, 2, 8): the derivative of `_homography` at t = 0."""
    x, y = positions.T
    one, zero = np.ones_like(x), np.zeros_like(x)
    along_x, along_y = (
        [one, zero, x, -y, x, y, x * x, x * y],
        [zero, one, y, x, -y, x, x * y, y * y],
    )
    return np.array([along_x, along_y]).transpose(2, 0, 1)


def _homography(t: Floats) -> Floats:
    x, y, zoom, roll, stretch, shear, keystone_x, keystone_y = t
    return np.array(
        [
            [1 + zoom + stretch, shear - roll, x],
            [shear + roll, 1 + zoom - stretch, y],
            [-keystone_x, -keystone_y, 1],
        ]
    )


def _shape(homography: Floats) -> Floats:
    """The parameters by which a homography departs from a similarity at the origin."""
    linear = jacobian(homography, np.zeros(2))
    (xx, xy), (_, yy) = linear.T @ linear
    keystone = -homography[2, :2] / homography[2, 2]
    return np.array([0, 0, 0, 0, (xx - yy) / (xx + yy) / 2, xy / (xx + yy), *keystone])


def _sample(surfaces: Floats, shifts: Floats, sigma: float) -> tuple[Floats, Floats, Floats]:
    """Each Gaussian-smoothed surface's value, gradient and Hessian at its shift (x, y)."""
    u = (np.arange(-REACH_PX, REACH_PX + 1) - shifts[:, :, None]) / sigma
    gauss = np.exp(-u * u / 2) / (sigma * math.sqrt(2 * math.pi))
    kernels = np.stack([gauss, gauss * u / sigma, gauss * (u * u - 1) / sigma**2], axis=2)
    d = kernels[:, 1] @ surfaces @ kernels[:, 0].transpose(0, 2, 1)  # (tile, y order, x order)
    return d[:, 0, 0], d[:, [0, 1], [1, 0]], d[:, [[0, 1], [1, 2]], [[2, 1], [1, 0]]]


def _absolute(symmetric: Floats) -> Floats:
    """Matrices (n, 2, 2) with their eigenvalues made positive, so every Newton step climbs."""
    square = symmetric @ symmetric
    (a, b), (_, c) = symmetric.transpose(1, 2, 0)
    determinant = np.abs(a * c - b * b)[:, None, None]
    trace = (a * a + 2 * b * b + c * c)[:, None, None]
    return np.asarray((square + determinant * np.eye(2)) / np.sqrt(trace + 2 * determinant + 1e-30))
