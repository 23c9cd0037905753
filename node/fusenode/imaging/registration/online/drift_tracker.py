"""Checks one mapping against frame after frame, and notices when a nearby one is better."""

from __future__ import annotations

from fusenode.imaging.registration.edges import Field
from fusenode.imaging.registration.mapping import RadialHomography
from fusenode.imaging.registration.matching.tile_fit import MappingFit, fit_tiles
from fusenode.imaging.registration.matching.tiles import Tiling
from fusenode.imaging.registration.parameters import REGISTRATION
from fusenode.imaging.registration.prepared_image import PreparedPair


class DriftTracker:
    """Checks one mapping. The correlations of frames that confirm it are summed to find drift.

    Attributes:
        drift: A better mapping on which two such sums in a row agree, or None.
        has_been_exact: Whether any sum has shown that the mapping needs no improvement.
    """

    def __init__(self, pair: PreparedPair, mapping: RadialHomography) -> None:
        self.mapping = mapping
        self.overlap = pair.overlap(mapping.homography)
        self.drift: MappingFit | None = None
        self.has_been_exact = False
        self._tiling = Tiling.over(pair, mapping, REGISTRATION.tracking_extent_px)
        self._pool: list[Field] = []
        self._proposal: MappingFit | None = None

    def confirms(self, pair: PreparedPair) -> bool:
        """Returns whether these frames agree with the mapping, and updates `drift` if they do."""
        if self._tiling is None:
            return False
        surfaces = self._tiling.correlate([pair])
        fit = fit_tiles(self._tiling, surfaces, REGISTRATION.broad_smoothing_px, fit_radial=False)
        if not fit or fit.guess_significance < max(
            REGISTRATION.min_confirming_significance,
            REGISTRATION.min_share_of_best * fit.significance,
        ):
            return False
        self._pool.append(surfaces)
        if len(self._pool) == REGISTRATION.pooled_frames:
            pooled = sum(self._pool[1:], self._pool[0])
            self._consider(
                pair,
                fit_tiles(self._tiling, pooled, REGISTRATION.broad_smoothing_px, fit_radial=False),
            )
            self._pool.clear()
        return True

    def _consider(self, pair: PreparedPair, fit: MappingFit | None) -> None:
        earlier, self._proposal, self.drift = self._proposal, None, None
        if not fit or fit.significance < REGISTRATION.min_significance:
            return
        if fit.significance < REGISTRATION.min_drift_gain * fit.guess_significance:
            self.has_been_exact = True
            return
        self._proposal = fit
        move = self.overlap.distance(fit.mapping.homography)
        if earlier and move > REGISTRATION.min_drift:
            scatter = pair.overlap(earlier.mapping.homography).distance(fit.mapping.homography)
            self.drift = fit if scatter < move / 3 else None
