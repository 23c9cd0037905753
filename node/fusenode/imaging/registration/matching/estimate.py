"""Refines coarse guesses into one reliable mapping, or explains why there is none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration
from fusenode.imaging.registration.mapping import RadialHomography
from fusenode.imaging.registration.matching.coarse_search import Sweep, search
from fusenode.imaging.registration.matching.tile_fit import MappingFit, fit_tiles
from fusenode.imaging.registration.matching.tiles import Tiling
from fusenode.imaging.registration.parameters import REGISTRATION
from fusenode.imaging.registration.prepared_image import PreparedPair


class RegistrationError(InputError):
    """The pictures do not determine the mapping. The message says why, and what to try."""


def estimate(
    clip: Sequence[PreparedPair], sweeps: Sequence[Sweep], guess: RadialHomography
) -> MappingFit:
    """Searches the sweeps in turn, and returns the first fit that is reliable.

    Raises:
        RegistrationError: No sweep gives a reliable fit.
    """

    def widened(
        fits: list[MappingFit], sweep: Sweep, *guesses: RadialHomography
    ) -> list[MappingFit]:
        found = search(clip[: REGISTRATION.searched_pairs], sweep, REGISTRATION.rounds[0][1])
        return _ranked(
            clip[0], fits + refine_and_rank(clip, [*guesses, *map(RadialHomography, found)])
        )

    fits: list[MappingFit] = []
    for sweep in sweeps:
        fits = widened(fits, sweep, guess)
        if _reason_to_refuse(clip[0], fits):
            continue
        # A half-symmetric scene matches its mirror image too, which a sweep may have met first.
        fits = widened(fits, Sweep.around(clip[0], fits[0].mapping.homography))
        if not _reason_to_refuse(clip[0], fits):
            return polish(clip, fits[0])
    raise RegistrationError(_reason_to_refuse(clip[0], fits))


def refine_and_rank(
    clip: Sequence[PreparedPair], guesses: Sequence[RadialHomography]
) -> list[MappingFit]:
    """Refines the guesses from coarse to fine, drops the weakest, and returns the best first."""
    fits: list[MappingFit] = []
    for extent_px, count in REGISTRATION.rounds:
        frames = clip if extent_px > 128 else clip[: REGISTRATION.searched_pairs]
        refined = (refine(frames, guess, extent_px) for guess in guesses[:count])
        fits = _ranked(clip[0], [fit for fit in refined if fit])
        guesses = [fit.mapping for fit in fits]
    return fits


def polish(clip: Sequence[PreparedPair], fit: MappingFit) -> MappingFit:
    """Refines an accepted fit, so that it suits the whole view and not only one depth."""
    for _ in range(2):
        if balanced := refine(
            clip, fit.mapping, REGISTRATION.rounds[-1][0], REGISTRATION.broad_smoothing_px
        ):
            fit = fit._replace(mapping=balanced.mapping)
    return fit


def refine(
    clip: Sequence[PreparedPair],
    guess: RadialHomography,
    extent_px: float,
    smoothing_px: Sequence[float] = REGISTRATION.sharp_smoothing_px,
) -> MappingFit | None:
    """Improves a guess on a canvas of this extent. Returns None if there is too little to match."""
    tiling = Tiling.over(clip[0], guess, extent_px)
    return fit_tiles(tiling, tiling.correlate(clip), smoothing_px) if tiling else None


def _reason_to_refuse(pair: PreparedPair, fits: Sequence[MappingFit]) -> str | None:
    """Returns why the first of these ranked fits is unreliable, or None if it is reliable."""
    if not fits or fits[0].significance < REGISTRATION.min_significance:
        return (
            "the two pictures share too few edges to be aligned; check that they show the same "
            "scene, then use a clip of a lit scene with more outlines, or pick point pairs"
        )
    if not all(_leads(pair, fits[0], rival) for rival in fits[1:]):
        return (
            "more than one mapping fits, as with a repeating or symmetric scene; "
            "use a clip in which the rig turns slowly, or pick point pairs"
        )
    if fits[0].spread < REGISTRATION.min_spread:
        return (
            "the pictures match only in one spot or along one line, so the rest is unknown; "
            "use a scene with outlines all over it, or pick point pairs"
        )
    return None


def _leads(pair: PreparedPair, best: MappingFit, rival: MappingFit) -> bool:
    """Returns whether the best fit is far enough ahead of a rival.

    A slightly distorted copy of the best fit matches the same edges, so a smaller lead is enough.
    """
    overlap = pair.overlap(best.mapping.homography)
    errors = overlap.errors_px(rival.mapping.homography) / overlap.extent_px
    is_variant = errors.mean() < REGISTRATION.variant_distance and errors.min() < errors.mean() / 2
    lead = REGISTRATION.min_lead_over_variant if is_variant else REGISTRATION.min_lead
    return best.significance >= lead * rival.significance


def calibrated(rig: Calibration, fit: MappingFit) -> Calibration:
    """Applies a fit to a rig. Confidence rises from 0.5, at the least accepted significance."""
    confidence = round(1 / (1 + (REGISTRATION.min_significance / fit.significance) ** 4), 3)
    return replace(fit.mapping.applied_to(rig), confidence=confidence)


def _ranked(pair: PreparedPair, fits: Sequence[MappingFit]) -> list[MappingFit]:
    """Sorts fits by falling significance, and drops those that repeat a better one."""
    distinct: list[MappingFit] = []
    for fit in sorted(fits, key=lambda fit: -fit.significance):
        overlap = pair.overlap(fit.mapping.homography)
        distances = (overlap.distance(better.mapping.homography) for better in distinct)
        if not overlap.is_slight and all(
            distance > REGISTRATION.same_mapping_distance for distance in distances
        ):
            distinct.append(fit)
    return distinct
