"""The coarse, exhaustive search: every zoom, roll and mirroring in turn, and every shift by FFT.

The camera with the narrower view is the template, and slides over the other. Either may be it.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fusenode.imaging.calibration import Floats, inverse, project
from fusenode.imaging.registration.edges import Field
from fusenode.imaging.registration.geometry import (
    Pose,
    centre_of,
    extent_px,
    local_scale,
    similarity,
)
from fusenode.imaging.registration.parameters import REGISTRATION
from fusenode.imaging.registration.prepared_image import PreparedImage, PreparedPair

_FFT_SIDES = (64, 80, 96, 128, 160, 192, 256, 320, 384, 512, 640)  # Few, so spectra are reused.


class Sweep(NamedTuple):
    """The range of rolls and zooms for one search.

    Each roll is tried in both directions, and also upside down and mirrored. Zoom is the extent of
    the wider view over that of the narrower, whatever their resolutions.
    """

    rolls_deg: Sequence[int]
    zooms: tuple[float, float] = (1, 2.9)
    template_px: int = 72

    @classmethod
    def around(cls, pair: PreparedPair, ir_to_visible: Floats) -> Sweep:
        """Returns a narrow sweep around a known mapping."""
        pose = Pose.of(ir_to_visible, pair.ir.size)
        zoom = extent_px(pair.visible.size) / (pose.scale * extent_px(pair.ir.size))
        zoom = min(max(zoom, 1 / zoom), REGISTRATION.max_zoom)
        roll_deg = 3 * round(abs((pose.roll_deg + 90) % 180 - 90) / 3)
        rolls_deg = range(max(0, roll_deg - 6), min(roll_deg + 6, 90) + 1, 3)
        return cls(rolls_deg, (max(1, zoom / 1.13), zoom * 1.13), template_px=96)


# The most common mountings come first, and are searched with the largest template.
SWEEPS = (
    Sweep((0, 3, 6), template_px=96),
    Sweep((9, 12, 15, 18, 21, 87, 90)),
    Sweep((0, 3, 6), zooms=(2.9, REGISTRATION.max_zoom)),
    Sweep(range(24, 54, 3)),
    Sweep(range(54, 87, 3)),
)


class _CorrelationPeak(NamedTuple):
    score: float
    position: Sequence[int]
    sign: int  # -1 if the template is upside down.
    template_to_narrow: Floats
    canvas_to_wide: Floats


def search(clip: Sequence[PreparedPair], sweep: Sweep, count: int) -> list[Floats]:
    """Up to `count` distinct guesses at the IR-to-visible similarity, the likeliest first."""
    visible, ir = [pair.visible for pair in clip], [pair.ir for pair in clip]
    guesses = _match_template(ir, visible, sweep)
    reverse = _match_template(visible, ir, sweep)
    guesses += [(score, inverse(visible_to_ir)) for score, visible_to_ir in reverse]
    guesses.sort(key=lambda guess: -guess[0])

    visible_size, ir_size = clip[0].sizes
    probes = np.array([[1, 1], [3, 1], [1, 3], [3, 3]]) / 4 * ir_size
    distinct: list[Floats] = []
    seen = np.empty((0, *probes.shape))
    for _, guess in guesses:
        mapped = project(guess, probes)
        extent = min(extent_px(visible_size), extent_px(ir_size) * local_scale(guess, probes[0]))
        if (
            np.linalg.norm(seen - mapped, axis=2).max(axis=1)
            > REGISTRATION.same_guess_distance * extent
        ).all():
            distinct.append(guess)
            seen = np.concatenate([seen, [mapped]])
            if len(distinct) == count:
                break
    return distinct


def _match_template(
    narrow: Sequence[PreparedImage], wide: Sequence[PreparedImage], sweep: Sweep
) -> list[tuple[float, Floats]]:
    """Slides the narrow view over the wide one, and returns the best (score, similarity) pairs."""
    step = extent_px(narrow[0].size) / sweep.template_px
    radius = int(math.hypot(*narrow[0].size) / step / 2)
    size = 2 * radius + 1, 2 * radius + 1
    least, most = sweep.zooms
    zooms = least * REGISTRATION.zoom_step ** np.arange(
        math.log(most / least, REGISTRATION.zoom_step)
    )
    canvases = [_SearchCanvas(wide, zoom, sweep.template_px, radius) for zoom in zooms]
    peaks: list[_CorrelationPeak] = []
    for roll_deg in sorted({*sweep.rolls_deg, *(-roll for roll in sweep.rolls_deg)} - {-90}):
        for mirrored in (False, True):
            pose = similarity(centre_of(size), centre_of(narrow[0].size), step, roll_deg, mirrored)
            template = np.concatenate(
                [view.edges(pose, size, REGISTRATION.search_highpass_px) for view in narrow]
            )
            template /= np.linalg.norm(template) + 1e-6
            shapes = {canvas.fft_shape for canvas in canvases}
            spectra = {shape: _spectra(template, shape, radius) for shape in shapes}
            for canvas in canvases:
                peaks += canvas.peaks(spectra[canvas.fft_shape], pose)
    return [
        (
            peak.score,
            peak.canvas_to_wide
            @ similarity(centre_of(size), np.array(peak.position), peak.sign)
            @ inverse(peak.template_to_narrow),
        )
        for peak in heapq.nlargest(REGISTRATION.kept_peaks, peaks, key=lambda peak: peak.score)
    ]


class _SearchCanvas:
    """The wider view at one zoom, ready to be correlated with templates."""

    def __init__(
        self, wide: Sequence[PreparedImage], zoom: float, template_px: int, template_radius: int
    ) -> None:
        step = extent_px(wide[0].size) / (template_px * zoom)
        width, height = (max(1, round(side / step)) for side in wide[0].size)
        size = width, height
        self._to_wide = similarity(centre_of(size), centre_of(wide[0].size), step)
        field = np.concatenate(
            [view.edges(self._to_wide, size, REGISTRATION.search_highpass_px) for view in wide]
        )
        # Only a template's corners wrap round with this padding, and they add a little noise.
        needed = (
            max(2 * template_radius + 1, n + template_radius * 3 // 4) for n in (height, width)
        )
        self.fft_shape = tuple(next((n for n in _FFT_SIDES if n >= side), side) for side in needed)
        self._spectra = _spectra(field, self.fft_shape, 0)
        energy = np.mean(field * field, axis=0)
        under_template = cv2.blur(energy, (template_px, template_px))
        self._weight = 1 / np.sqrt(under_template + 0.3 * energy.mean() + 1e-9)

    def peaks(self, template_spectra: Sequence[Field], pose: Floats) -> Iterator[_CorrelationPeak]:
        """Yields the two best positions of a template, both upright and upside down."""
        height, width = self._weight.shape
        # Half a turn leaves doubled angles as they are, so it makes correlation a convolution.
        for sign in (1, -1):
            first, *rest = (
                cv2.mulSpectrums(own, other, 0, conjB=sign > 0)
                for own, other in zip(self._spectra, template_spectra, strict=True)
            )
            scores = cv2.idft(sum(rest, first), flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
            scores = scores[:height, :width] * self._weight
            for _ in range(2):  # A strong second peak reveals a repeating pattern.
                _, score, _, position = cv2.minMaxLoc(scores)
                yield _CorrelationPeak(score, position, sign, pose, self._to_wide)
                cv2.circle(scores, position, REGISTRATION.peak_radius_px, [0], cv2.FILLED)


def _spectra(field: Field, shape: tuple[int, ...], origin_px: int) -> list[Field]:
    padded = np.zeros((len(field), *shape), np.float32)
    padded[:, : field.shape[1], : field.shape[2]] = field
    centred = np.roll(padded, -origin_px, axis=(1, 2))
    return [np.asarray(cv2.dft(channel), np.float32) for channel in centred]
