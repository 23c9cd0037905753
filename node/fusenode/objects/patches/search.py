"""Searches a picture by votes: first as a whole, and then in a close window around each peak."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from fusenode.core.arrays import Floats, Pixels
from fusenode.objects.boxes import covered, overlap
from fusenode.objects.patches.backbone import Backbone
from fusenode.objects.patches.parameters import VOTING
from fusenode.objects.patches.voter import Patches, Peak, Role, Voter, close_window


def find_peaks(
    backbone: Backbone, voters: Sequence[Voter], pixels: Pixels, limits: Floats
) -> list[tuple[Voter, Peak]]:
    """Returns the framed objects and the members of categories, each with its voter.

    `limits` (2, 4) bounds x, y, angle and scale. Only a category's peaks have an angle.
    """
    found = sorted(_proposals(backbone, voters, pixels, limits), key=lambda e: -e[1].strength)
    kept: list[tuple[Voter, Peak]] = []
    for voter, peak in found[: VOTING.max_peaks]:
        same = (other for _, other in kept if other.label == peak.label)
        if all(overlap(peak.box, other.box) < VOTING.close_overlap for other in same):
            kept.append((voter, _refined(backbone, voter, pixels, peak, limits)))
    return kept


def find_close_ups(
    backbone: Backbone, voters: Sequence[Voter], pixels: Pixels, limits: Floats
) -> list[tuple[Voter, Peak]]:
    """Returns the best few peaks of the labels that were taught from close-ups, at any angle."""
    found = []
    for voter in (each for each in voters if Role.CLOSE_UP in each.roles):
        for zoom in _zooms(limits):
            shown, transform = _turned(pixels, 0, zoom * voter.close_up_zoom)
            for peak in voter.peaks(Patches(backbone, shown), voter.roles == Role.CLOSE_UP):
                if peak.strength >= VOTING.min_close_up_strength:
                    found.append((voter, _in_picture(peak, transform)))
    best = sorted(found, key=lambda each: -each[1].strength)[: VOTING.close_up_peaks]
    return [(voter, _refined(backbone, voter, pixels, peak, limits)) for voter, peak in best]


def followed(
    backbone: Backbone, voter: Voter, pixels: Pixels, expected: Peak, limits: Floats
) -> Peak:
    """Looks for a tracked object only where it is expected, which is faster than a search."""
    return _refined(backbone, voter, pixels, checked(backbone, voter, pixels, expected), limits)


def checked(backbone: Backbone, voter: Voter, pixels: Pixels, expected: Peak) -> Peak:
    """Lets the patches vote in a window that shows the expected object upright, at a fixed size.

    It returns the peak there, or `expected` with a strength of 0 if there is none.
    """
    zoom, size = close_window(*expected.extent)
    middle = np.divide(size, 2)
    transform = _similarity(math.degrees(expected.angle), zoom, expected.centre, middle)
    window = cv2.warpAffine(pixels, transform, size, borderMode=cv2.BORDER_REPLICATE)
    box = expected._replace(centre=middle, extent=expected.extent * zoom, angle=0).box
    for peak in voter.peaks(Patches(backbone, window), voter.labels == expected.label):
        if overlap(peak._replace(angle=0).box, box) > VOTING.close_overlap:
            return _in_picture(peak, transform)
    return expected._replace(strength=0)


def _refined(backbone: Backbone, voter: Voter, pixels: Pixels, peak: Peak, limits: Floats) -> Peak:
    """Checks a peak repeatedly. It averages all the strengths, and the last two boxes."""
    is_member = voter.role_of(peak.label) == Role.CATEGORY
    # Other objects were taught from many sides, so their patches vote for no angle.
    angles = limits[:, 2] * is_member
    peaks = [peak._replace(angle=float(np.clip(peak.angle, *angles)))]
    for _ in range(VOTING.member_checks if is_member else 1):
        close = checked(backbone, voter, pixels, peaks[-1])
        peaks.append(close._replace(angle=float(np.clip(close.angle, *angles))))
    strength, (before, last) = sum(each.strength for each in peaks) / len(peaks), peaks[-2:]
    centre, extent = (before.centre + last.centre) / 2, (before.extent + last.extent) / 2
    mean = Peak(peak.label, strength, centre, extent, last.angle)
    if not is_member:
        return mean
    # Only a piece of a member may be in the picture, and the window repeats the picture's edge.
    factor = covered(mean.box, (0, 0, pixels.shape[1], pixels.shape[0]))
    if abs(math.degrees(mean.angle)) > VOTING.upright_tolerance_deg:
        factor *= VOTING.rotated_factor
    return mean._replace(strength=factor * mean.strength)


def _proposals(
    backbone: Backbone, voters: Sequence[Voter], pixels: Pixels, limits: Floats
) -> Iterator[tuple[Voter, Peak]]:
    reach_deg = math.degrees(limits[1, 2]) + VOTING.upright_tolerance_deg
    for turn_deg in (each for each in (0, 90, -90, 180) if abs(each) < reach_deg):
        roles = [Role.CATEGORY] if turn_deg else [Role.FRAMED, Role.CATEGORY]
        searching = [each for each in voters if np.isin(each.roles, roles).any()]
        for zoom in _zooms(limits) if searching else ():
            shown, transform = _turned(pixels, turn_deg, zoom)
            patches = Patches(backbone, shown)
            for voter in searching:
                for peak in voter.peaks(patches, np.isin(voter.roles, roles)):
                    yield voter, _in_picture(peak, transform)


def _zooms(limits: Floats) -> list[float]:
    """Returns the zoom of each pass over the picture."""
    least, most = limits[:, 3]
    steps = max(math.ceil(math.log(most / least, VOTING.scale_step)), 1)
    return list(VOTING.usual_scale / np.geomspace(least, most, 2 * steps + 1)[1::2])


def _turned(pixels: Pixels, turn_deg: int, zoom: float) -> tuple[Pixels, Floats]:
    """Returns the picture zoomed and turned by a multiple of 90 degrees, and that transform."""
    extent = np.array(pixels.shape[1::-1])
    size = np.maximum(np.rint(zoom * extent), 1).astype(int)
    resized = cv2.resize(
        pixels, size.tolist(), interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    )
    shown = np.ascontiguousarray(np.rot90(resized, turn_deg // 90))
    return shown, _similarity(turn_deg, zoom, extent / 2, np.divide(shown.shape[1::-1], 2))


def _similarity(turn_deg: float, zoom: float, source: Floats, target: Floats) -> Floats:
    """Returns the 2x3 matrix that turns anticlockwise, zooms, and takes `source` to `target`."""
    linear = cv2.getRotationMatrix2D((0, 0), turn_deg, zoom)[:, :2]
    return np.asarray(np.c_[linear, target - linear @ source])


def _in_picture(peak: Peak, transform: Floats) -> Peak:
    """Takes a peak back from the window that `transform` made of the picture."""
    back = cv2.invertAffineTransform(transform)
    return peak._replace(
        centre=back @ (*peak.centre, 1),
        extent=peak.extent * math.hypot(*back[:, 0]),
        angle=math.remainder(peak.angle + math.atan2(back[1, 0], back[0, 0]), math.tau),
    )
