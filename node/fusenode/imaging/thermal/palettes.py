"""Converts a false-colour thermal picture back to grey levels in which hotter is brighter."""

from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.imaging.thermal.lookup import TABLE_SIZE, look_up
from fusenode.imaging.thermal.parameters import THERMAL

# Evenly spaced RGB stops from cold to hot, which follow the palettes of FLIR's cameras.
_STOPS = {
    "ironbow": (
        "000008 0f0163 410090 6c00a5 9103a7 b21199 cc2481 e03a60 f05440 "
        "fc6d22 ff890a ffa400 ffbf00 ffd618 ffeb46 fbfa94 f4ffff"
    ),
    "rainbow": (
        "01034a 001c6a 003d9a 0058c8 0073de 0a90a2 4eaf30 97c805 d4d703 "
        "efce08 fdae13 ff6e24 fb203c f72355 fb6d75 ffb8a0 ffe9d0"
    ),
    "rainbow-hc": (
        "020407 3c063e 980899 e404e2 9204c6 4304ae 020f9b 025eb5 04acd2 "
        "06d6d3 0da07f 08703b 256304 61960e aebe12 dcde04 bb8e04 9c4806 "
        "820403 a11112 ba2526 d83134 e0716e edb4b8 f6eff8"
    ),
}
_COLOUR_MAPS = {
    "hot": cv2.COLORMAP_HOT,
    "inferno": cv2.COLORMAP_INFERNO,
    "viridis": cv2.COLORMAP_VIRIDIS,
    "jet": cv2.COLORMAP_JET,
    "turbo": cv2.COLORMAP_TURBO,
    "opencv-rainbow": cv2.COLORMAP_RAINBOW,  # starts at red
}
COLOUR_PALETTES = (*_STOPS, *_COLOUR_MAPS)
# These only ever get brighter, and compression keeps brightness much sharper than colour.
_READ_BY_BRIGHTNESS = ("ironbow", "hot", "inferno", "viridis")

# From BGR to Y, Cb / 2 and Cr / 2, where compression errs about equally in every direction.
_TO_YCC = np.array(
    [(0.114, 0.587, 0.299), (0.25, -0.1656, -0.0844), (-0.0407, -0.2093, 0.25)], np.float32
).T


class PaletteReader:
    """Converts one stream of 8-bit pictures, and recognises its palette if that is "auto"."""

    def __init__(self, palette: str, sample: NDArray[np.intp]) -> None:
        self._setting = palette
        self._sample = sample[:: len(sample) // THERMAL.palette_sample_pixels + 1]
        self._recognised: str | None = None
        self._colour_frames = 0

    def update(self, picture: NDArray[Any]) -> NDArray[Any]:
        """Converts a contiguous BGR picture. A grey picture is returned as it is."""
        if picture.ndim == 2:
            return picture
        palette = self._palette_of(picture.reshape(-1, 3).take(self._sample, axis=0))
        if palette is None:
            return cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        if palette in _READ_BY_BRIGHTNESS:
            return cv2.LUT(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), _heat_by_brightness(palette))
        packed = cv2.cvtColor(picture, cv2.COLOR_BGR2BGR565).view(np.uint16)[..., 0]
        return look_up(packed, _heat_by_colour(palette))

    def _palette_of(self, pixels: NDArray[np.uint8]) -> str | None:
        if self._setting in ("white-hot", "black-hot") or _is_grey(pixels):
            self._colour_frames = 0
            return None
        if self._setting != "auto":
            return self._setting
        if self._colour_frames % THERMAL.frames_per_palette_check == 0:
            self._recognised = recognise(pixels, self._recognised)
        self._colour_frames += 1
        return self._recognised


def recognise(pixels: NDArray[np.uint8], current: str | None = None) -> str | None:
    """Returns the palette that BGR `pixels` (n, 3) come from, or None. `current` wins a near tie.

    A palette is rejected if the pixels cover only a narrow range of it, as that would fit several
    palettes. It is also rejected if grey fits almost as well, as it does for any dark picture.
    """
    tint = float(np.linalg.norm(pixels @ _TO_YCC[:, 1:], axis=1).mean())
    misfits = {}
    for palette in COLOUR_PALETTES:
        heat, distances = _nearest(pixels, palette, step=3)
        misfit = float(np.sort(distances)[: len(pixels) * 9 // 10 + 1].mean())  # overlays aside
        if palette == current:
            misfits[palette] = THERMAL.palette_hysteresis * misfit
        elif int(heat.max()) - int(heat.min()) >= THERMAL.min_palette_span_levels:
            misfits[palette] = misfit
    best = min(misfits, key=misfits.__getitem__, default=None)
    return best if best and misfits[best] <= min(THERMAL.max_palette_misfit, tint / 2) else None


@cache
def colours(palette: str) -> NDArray[np.uint8]:
    """Returns a palette's 256 BGR colours, from cold to hot."""
    if palette in _COLOUR_MAPS:
        ramp = np.arange(256, dtype=np.uint8)
        return np.asarray(cv2.applyColorMap(ramp, _COLOUR_MAPS[palette]), np.uint8).reshape(256, 3)
    stops = np.frombuffer(bytes.fromhex(_STOPS[palette]), np.uint8).reshape(-1, 3)
    places = np.linspace(0, 255, len(stops))
    channels = [np.interp(np.arange(256), places, channel) for channel in stops.T[::-1]]
    return np.asarray(np.stack(channels, axis=1).round(), np.uint8)


def _is_grey(pixels: NDArray[np.uint8]) -> bool:
    blue, green, red = pixels.T.astype(np.int16)
    tinted = np.maximum(np.abs(blue - green), np.abs(red - green)) > THERMAL.max_grey_tint_levels
    return bool(np.count_nonzero(tinted) < len(pixels) / 10)


def _nearest(pixels: NDArray[Any], palette: str, step: int = 1) -> tuple[Any, Any]:
    """For each pixel, the heat of the palette's nearest colour, and the distance to it."""
    seen, known = pixels @ _TO_YCC, colours(palette)[::step] @ _TO_YCC
    index = ((known**2).sum(axis=1) - seen @ (2 * known.T)).argmin(axis=1)
    return step * index, np.linalg.norm(seen - known[index], axis=1)


@cache
def _heat_by_brightness(palette: str) -> NDArray[np.uint8]:
    brightness = np.maximum.accumulate(colours(palette) @ _TO_YCC[:, 0])
    return np.asarray(np.interp(np.arange(256), brightness, np.arange(256)).round(), np.uint8)


@cache
def _heat_by_colour(palette: str) -> NDArray[np.uint8]:
    """Returns a table of heat levels, indexed by colours packed into 5, 6 and 5 bits."""
    words = np.arange(TABLE_SIZE, dtype=np.uint16).view(np.uint8).reshape(256, 256, 2)
    cell_centres = cv2.cvtColor(words, cv2.COLOR_BGR5652BGR) + np.array([3.5, 1.5, 3.5], np.float32)
    return np.concatenate([_nearest(row, palette)[0] for row in cell_centres]).astype(np.uint8)
