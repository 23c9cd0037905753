"""The tuned constants of registration."""

from typing import NamedTuple


class RegistrationParameters(NamedTuple):
    """The constants that were tuned, as opposed to those that follow from the geometry.

    No fit to a data set is recorded for them, so treat them as chosen by reasoning and by trial.
    `benchmarks/registration.py` checks them on RoadScene, METU-VisTIR and simulated rigs, but those
    are not known to be held-out data.

    A picture's extent is the side of a square of the same area. A significance is a z-score against
    unrelated pictures. Pixels are those of the canvas on which the pictures are compared.
    """

    # --- Usable pictures (view.py) ---
    min_side_px: int = 24  # A picture with a shorter side is too small.
    max_aspect_ratio: int = 5  # A more elongated picture is too narrow.
    # Larger pictures are halved, as their finest detail is never used.
    max_pixels: int = 1280 * 800
    letterbox_levels: int = 3  # An outer row or column that varies no more is a letterbox bar.
    min_contrast_levels: int = 4  # A picture with less contrast is featureless.
    dark_level: int = 32  # A featureless picture below this mean is reported as too dark.

    # --- Edge fields (edges.py) ---
    gradient_floor: float = 0.15  # In grey levels per pixel. Rounding causes this much.
    energy_sigma_px: float = 1.0  # The blur that gives the local mean of the squared gradient.
    edge_sigma_px: float = 0.5  # The blur of the edge directions.

    # --- Lens distortion (mapping.py) ---
    # Distortion moves no pixel at this radius, in half-diagonals.
    neutral_radius_squared: float = 0.45
    min_saved_radial: float = 0.05  # Less is not saved as a lens, since parallax can look like it.

    # --- Overlap (geometry.py) ---
    min_overlap_share: float = 0.03  # The visible camera must see this share of the IR picture.

    # --- The coarse search (matching/coarse_search.py) ---
    # Narrower than for tiles, or a horizon would match at every shift.
    search_highpass_px: float = 2.5
    # Half a step, like half of the 3 degrees between rolls, moves the template's rim by about a
    # pixel.
    zoom_step: float = 1.05
    max_zoom: float = 4.6  # The largest ratio between the two fields of view.
    kept_peaks: int = 300  # The number of correlation peaks that are kept.
    peak_radius_px: int = 4  # A second peak must be this far from the first.
    # Closer guesses are merged. A share of the narrower view's extent.
    same_guess_distance: float = 0.05

    # --- Tile correlation (matching/tiles.py) ---
    tile_highpass_px: int = 4  # The scale above which edge directions are removed.
    max_enlargement: float = 1.8  # Enlarging either picture further adds no information.

    # --- Fitting (matching/tile_fit.py) ---
    # The prior's scale for shift (x, y), zoom, roll, stretch, shear, keystone (x, y) and radial
    # distortion.
    prior_sigmas: tuple[float, ...] = (0.3, 0.3, 0.3, 0.3, 0.015, 0.008, 0.015, 0.015, 0.02)
    prior_degrees_of_freedom: int = 4  # Those of the prior's Student's t distribution.
    # The smoothing for each Newton step, to fit the depth that fills most of the view.
    sharp_smoothing_px: tuple[float, ...] = (1.5, 1.5, 1, 1, 1, 0.7, 0.7, 0.7, 0.7)
    # The same, to spread the errors of parallax and distortion over the whole view.
    broad_smoothing_px: tuple[float, ...] = (1.6,) * 8
    scoring_smoothing_px: float = 0.5  # The smoothing with which a fit is scored.
    min_tiles: int = 4  # At least this many tiles must hold edges.
    max_radial: float = 0.2  # Stronger barrel distortion would fold the corners back.

    # --- Accepting a mapping (matching/estimate.py) ---
    # For each round, the canvas's extent in pixels and the number of guesses refined.
    rounds: tuple[tuple[int, ...], ...] = ((96, 32), (128, 12), (192, 6), (256, 4), (256, 4))
    searched_pairs: int = 3  # The coarse search reads this many pairs of pictures.
    same_mapping_distance: float = 0.03  # Closer fits are merged. A share of the overlap's extent.
    # The best guess for unrelated pictures scores about 6, and at worst 8.
    min_significance: float = 9.5
    min_lead: float = 1.4  # The best fit must be this many times as significant as any other.
    min_lead_over_variant: float = 1.15  # The same, against a slightly distorted copy of it.
    variant_distance: float = 0.08  # Such a copy lies within this share of the overlap's extent.
    min_spread: float = 0.22  # The smallest `MappingFit.spread` that determines the whole mapping.

    # --- Clips (clip.py) ---
    max_clip_pairs: int = 12  # At most this many pairs of a clip are used.

    # --- Following drift (online/drift_tracker.py) ---
    tracking_extent_px: int = 192  # The canvas's extent.
    min_confirming_significance: float = 6.0  # Without a search, chance rarely scores over 4.
    min_share_of_best: float = 0.6  # The mapping must also score this share of the best nearby.
    pooled_frames: int = 4  # Drift is estimated from the sum of this many frames.
    min_drift_gain: float = 1.05  # A new mapping must be this many times as significant.
    min_drift: float = 0.002  # It must also differ by this share of the overlap's extent.

    # --- Aligning a running rig (online/aligner.py) ---
    # An uncalibrated pair within this share of the overlap's extent is left alone. Footage that is
    # published as aligned is often 1.5% out, mostly from parallax.
    aligned_distance: float = 0.02
    exact_aligned_distance: float = 0.01  # The same limit, once the rig has been seen to be exact.
    nearby_significance: float = 5.5  # Unrelated pictures score about 4 within that limit.
    # A new mapping waits this long for a frozen IR picture, because a turn while the shutter is
    # closed looks like a knock.
    max_frozen_updates: int = 3

    # --- Repeating failed searches (online/backoff.py) ---
    max_wait_updates: int = 96  # The longest wait between two searches.
    new_scene_speedup: int = 4  # The wait passes this much faster in a new scene.
    same_scene_correlation: float = 0.8  # Less correlated thumbnails show a new scene.

    # --- Hand-picked points (points.py) ---
    picking_error_px: float = 0.5  # The error of careful picking, in IR pixels.
    # Their least distance from a line, as a share of the IR's extent.
    min_points_breadth: float = 0.03
    max_points_scatter: float = 0.012  # The largest accepted error, in the same unit.
    half_confidence_scatter: float = 0.01  # The error that gives a confidence of 0.5.
    max_scale_ratio: float = 1.6  # The largest local scale over the smallest, in any direction.


REGISTRATION = RegistrationParameters()
