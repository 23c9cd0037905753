"""Fits a calibration to hand-picked point pairs, for scenes where automatic matching fails."""

from __future__ import annotations

import math
from collections.abc import Sequence

import cv2
import numpy as np

from fusenode.imaging.calibration import Calibration, Floats, Lens, Size, inverse, project
from fusenode.imaging.registration.geometry import Overlap, extent_px, jacobian
from fusenode.imaging.registration.matching.estimate import RegistrationError
from fusenode.imaging.registration.parameters import REGISTRATION
from fusenode.imaging.registration.points_file import PointPair


def calibrate_points(
    pairs: Sequence[PointPair],
    visible_size: Size,
    ir_size: Size,
    *,
    visible_lens: Lens | None = None,
    ir_lens: Lens | None = None,
) -> Calibration:
    """Fits a calibration. Three pairs fix shift, scale, roll and mirroring; more add perspective.

    Raises:
        RegistrationError: The points are too few, outside a picture, on one line or inconsistent.
    """
    if len(pairs) < 3:
        raise RegistrationError(f"{len(pairs)} point pairs are too few; pick 3 or more, ideally 8")
    visible_lens = visible_lens and visible_lens.resized(visible_size)
    ir_lens = ir_lens and ir_lens.resized(ir_size)
    visible = _ideal([pair.visible for pair in pairs], "visible", visible_size, visible_lens)
    ir = _ideal([pair.ir for pair in pairs], "IR", ir_size, ir_lens)

    extent = extent_px(ir_size)
    if _breadth(ir) < REGISTRATION.min_points_breadth * extent or _breadth(visible) < 1:
        raise RegistrationError("the points lie nearly on one line; spread them over the picture")
    scatter_px, visible_to_ir = _fit(visible, ir)
    if scatter_px > max(
        REGISTRATION.max_points_scatter * extent, 2 * REGISTRATION.picking_error_px
    ):
        raise RegistrationError(
            f"the point pairs disagree by {scatter_px:.1f} IR pixels; "
            f"{_advice_on_worst_pair(pairs, visible, ir)}"
        )
    ir_to_visible = inverse(visible_to_ir)
    if not _is_plausible(ir_to_visible, visible_size, ir_size):
        raise RegistrationError(
            "the point pairs bend the picture too much; look for a wrong pair, and pick more pairs"
        )
    # Four pairs fit a homography whatever they are, which shows nothing.
    checked = scatter_px > 0 or len(pairs) != 4
    confidence = (
        1 / (1 + (scatter_px / extent / REGISTRATION.half_confidence_scatter) ** 2)
        if checked
        else 0.5
    )
    return Calibration(
        ir_to_visible, visible_size, ir_size, round(confidence, 3), visible_lens, ir_lens
    )


def _ideal(
    pixels: Sequence[tuple[float, float]], sensor: str, size: Size, lens: Lens | None
) -> Floats:
    """Checks that the points lie in the picture, and removes their lens distortion."""
    for x, y in pixels:
        if not (-1 <= x <= size[0] and -1 <= y <= size[1]):
            raise RegistrationError(
                f"the point ({x:g}, {y:g}) is outside the {size[0]}x{size[1]} {sensor} picture; "
                "check the order of the columns, and pick points at the picture's own size"
            )
    points = np.array(pixels, np.float64)
    return lens.undistort(points) if lens else points


def _breadth(points: Floats) -> float:
    """Returns the points' standard deviation across the line that fits them best."""
    return math.sqrt(abs(np.linalg.eigvalsh(np.cov(points.T))[0]))


def _fit(visible: Floats, ir: Floats) -> tuple[float, Floats]:
    """Returns the error in IR pixels and a similarity, or a homography if clearly better."""

    def scored(mapping: Floats, parameters: int) -> tuple[float, Floats]:
        squares = np.nan_to_num(project(mapping, visible) - ir, nan=1e6) ** 2
        freedom = ir.size - parameters
        return math.sqrt(squares.sum() / freedom) if freedom else 0.0, mapping

    similarities = (scored(_similarity(visible, ir, mirror), 4) for mirror in (1, -1))
    simple = min(similarities, key=lambda fit: fit[0])
    if len(ir) < 4 or simple[0] <= REGISTRATION.picking_error_px:
        return simple
    homography = cv2.findHomography(visible, ir)[0]
    if homography is None or np.linalg.matrix_rank(homography) < 3:
        return simple
    general = scored(np.asarray(homography, np.float64), 8)
    return general if 1.5 * general[0] < simple[0] else simple


def _similarity(source: Floats, target: Floats, mirror: int) -> Floats:
    """Least squares for w = a z + b over complex points, with z's real part times `mirror`."""
    z, w = source @ [mirror, 1j], target @ [1, 1j]
    a, b = np.linalg.lstsq(np.column_stack([z, np.ones_like(z)]), w, rcond=None)[0]
    return np.array(
        [[mirror * a.real, -a.imag, b.real], [mirror * a.imag, a.real, b.imag], [0, 0, 1]]
    )


def _advice_on_worst_pair(pairs: Sequence[PointPair], visible: Floats, ir: Floats) -> str:
    """Names the pair without which the rest agree best, if there are enough to tell."""
    if len(pairs) < 6:
        return "check them, and pick more"
    without = [_fit(np.delete(visible, n, 0), np.delete(ir, n, 0))[0] for n in range(len(ir))]
    worst = int(np.argmin(without))
    x, y = pairs[worst].ir
    return f"check pair {worst + 1}, at IR ({x:g}, {y:g})"


def _is_plausible(ir_to_visible: Floats, visible_size: Size, ir_size: Size) -> bool:
    points = Overlap(ir_to_visible, visible_size, ir_size).points
    if not len(points):
        return False
    scales = np.linalg.svd([jacobian(ir_to_visible, point) for point in points], compute_uv=False)
    return bool(scales.max() < REGISTRATION.max_scale_ratio * scales.min())
