"""The tuned constants of image fusion."""

from typing import NamedTuple


class FusionParameters(NamedTuple):
    """The constants that were tuned, as opposed to those that follow from the mathematics.

    The exposure and the warm bodies were chosen on the development part of MSRS, and the error
    terms on synthetic scenes whose truth is known. The rest were chosen on those scenes and on
    RoadScene, TNO and M3SVD. VIFB was kept for testing.

    Numba compiles the values into the kernels, so they cannot change at run time. Variances are in
    grey levels squared, and a cell is 4x4 pixels of a pyramid level.
    """

    # --- Exposure (exposure.py). All levels are the visible picture's mean grey level. ---
    lifted_level: float = 45.0  # A darker picture is lifted towards this.
    max_lift: float = 1.7  # The largest slope of the curve, at most 4.
    dusk_levels: tuple[float, float] = (80.0, 45.0)  # From day to night.
    exposure_play: float = 0.06  # The mean may change by this share before the curve does.

    # --- Salience (pyramid.py) ---
    salience_threshold: float = 2.0  # Energy is salient above this many noise variances.
    finer_salience_gain: float = 1.25  # Sharp edges count for more than soft ones.

    # --- The sensor model (estimation/affine_model.py) ---
    min_update_rate: float = 0.15  # A steady cell's covariance averages about six frames.
    update_rate_per_change: float = 1.5  # Added for each unit of squared relative change.
    noise_margin: float = 0.2  # A sample of noise often exceeds its variance by this share.
    min_signal_share: float = 0.03  # The smallest signal variance, as a share of the noise's.
    coarser_vote_share: float = 0.4  # The share of a cell's votes that is passed to finer cells.
    lead_hysteresis: float = 0.3  # Favours the last leader where the polarities are opposite.
    lead_hardening: float = 0.8  # Opposite polarities reduce the softness by up to this share.
    # Above this squared correlation, both sensors show the same structure. Coarse cells hold few
    # samples, and reach lower values by chance.
    shared_min_correlation: float = 0.45
    shared_bias_gain: float = 15.0  # The extra votes for each unit of shared structure.
    shared_visible_preference: float = 1.12  # The IR must be this much more salient to get them.
    shared_bias_softness: float = 0.05  # The relative margin at which one sensor gets them all.
    # The extra votes are at most this multiple of the sensor's salience.
    max_shared_bias: float = 1.6
    follower_share: float = 0.1  # The weight of detail that only the non-leading sensor sees.
    # Model error, as a share of the weaker unshared signal's variance.
    disagreement_error: float = 0.12
    matte_error_gain: float = 2.7  # Detail that a matte leaves out counts this many times in it.
    # Model error, as a share of the scene's variance: beta is not exactly 1.
    gain_error: float = 0.002
    # Where a sensor has no picture, the scene may hold this multiple of the level's mean contrast.
    unseen_contrast: float = 1.35
    min_unseen_contrast: float = 1.5  # That contrast is at least this many grey levels.
    doubt_error: float = 0.015  # The share of its square that any doubt about a sensor adds.
    blind_variance: float = 1.5  # Each level adds this where a sensor is missing or masked.
    outdated_error: float = 0.5  # The share of an outdated detail's variance that is error.
    clipped_level: float = 250.0  # From here to white, a cell counts more and more as saturated.
    clipped_spread: float = 1.5  # A coarser cell counts as this much more saturated than its parts.

    # --- The choice of the leading sensor (estimation/estimator.py) ---
    # The margin, as a share of all votes, at which a sensor leads completely.
    lead_softness_by_level: tuple[float, ...] = (0.05, 0.1, 0.2, 0.3)
    # These levels use the next finer level's choice. On coarser levels, that would flicker.
    levels_using_finer_lead: tuple[int, ...] = (1, 2)

    # --- Overall brightness (estimation/base_level.py) ---
    base_ir_share: float = 0.25  # The IR's share of the base level.
    dark_ir_share: float = 0.3  # Added to that share where the visible picture is black.
    dark_level: float = 90.0  # Nothing is added from this grey level up.
    glare_level: float = 175.0  # Brighter grey levels count as glare.
    # The share of the excess over that level that is removed: usually, and if a body stands in it.
    glare_dimming: tuple[float, float] = (0.45, 0.85)
    # A difference between the sensors' means is left uncorrected up to this share of the visible
    # mean.
    mean_tolerance: float = 0.27
    night_mean: float = 50.0  # Below this mean grey level, the IR may brighten the picture freely.
    day_mean: float = 100.0  # Above this one, it may do so only within the tolerance.

    # --- Warm bodies (estimation/warm_bodies.py and body_finding.py) ---
    # The ground is what a box of these radii fits into, across and down, in pixels of the last
    # level but one. At 640x480, the box measures 176x48 pixels.
    ground_radii_px: tuple[int, int] = (5, 1)
    body_reach_px: int = 2  # The matte extends this far from a body, on the last level but two.
    # A thermal picture is dim if its mean grey level is low, so that bodies have room above it.
    dim_thermal_levels: tuple[float, float] = (80.0, 45.0)  # From not dim to fully dim.
    min_warmth: float = 4.0  # A body is this many grey levels above its ground,
    # plus this many mean deviations of the thermal picture, by day and by night,
    warmth_deviations: tuple[float, float] = (5.4, 3.0)
    dim_warmth_deviations: tuple[float, float] = (1.5, 0.35)  # or this many if it is dim.
    full_warmth: float = 1.6  # A body counts fully at this multiple of that threshold.
    # By day, the camera gives way to a body between these multiples of its own contrast. Where it
    # sees better than that, people look more natural as it shows them.
    thermal_dominance: tuple[float, float] = (1.28, 1.3)
    dominance_hysteresis: float = 0.2  # It keeps giving way down to this much less.
    # It also gives way where it shows glare: between these grey levels, or between these ratios
    # of its contrast to its strongest edge. A sharp outline has a ratio of about 1.4.
    lamp_levels: tuple[float, float] = (200.0, 210.0)
    glare_softness: tuple[float, float] = (1.7, 1.9)
    # By night, it always gives way to an upright body, but not to a car. Between these ratios of
    # the warmth in a column to that in a row, each of this radius, a body comes to be upright.
    upright_slimness: tuple[float, float] = (0.8, 1.0)
    upright_radius_px: int = 2
    # Between these squared correlations, the camera comes to show the same shape as the body.
    same_shape_correlation: tuple[float, float] = (0.25, 0.45)
    # The grey levels to which the camera's contrast is compressed in a matte, by day and by night.
    max_contrast_near_bodies: tuple[float, float] = (11.0, 18.0)
    detail_per_contrast: float = 0.24  # The standard deviation of an edge's detail on one level.
    min_body_contrast: float = 40.0  # A fainter body is amplified towards this, at most twofold.
    body_white: float = 235.0  # A hotter body is compressed to stay below this grey level,
    min_body_room: float = 70.0  # but keeps at least this much contrast.
    # The weight of each frame, for a still camera: in the matte, which must keep up with a runner,
    matte_update_rate: float = 0.7
    body_update_rate: float = 0.25  # and in what is drawn within it, which must not flicker.
    # Bodies in a dim thermal picture are sharpened by this share. A detector takes a soft, bright
    # figure for a lamp, and finds a sharp, grey one.
    sharpening: tuple[float, float] = (0.7, 1.8)  # By day and by night.
    sharpened_gain: float = 0.75  # Their coarse contrast is scaled by this at night.
    rim_share: float = 0.044  # Their dark rim, as a share of contrast for each unit of sharpening.
    bleaching: float = 0.7  # The share of the colour that a matte removes at night.

    # --- Averaging over time (estimation/temporal_filter.py) ---
    max_keep_still: float = 0.92  # The largest weight of the last picture, for a still camera.
    max_keep_panning: float = 0.7  # It is lower in a pan, because each shift blurs a little.
    change_margin: float = 1.6  # A still cell may change by this multiple of its noise variance.
    change_tolerance: float = 12.0  # The further variance that codecs and gain controls cause.
    min_limit_levels: float = 2.8  # The grey levels of the past that may remain in a moving cell.
    # Added in a still cell, in standard deviations of the allowed change.
    limit_deviations: float = 1.6
    level_noise_overlap: float = 1.2  # Levels share some noise, so its total exceeds their sum.
    # At a cut, most squared changes exceed this multiple of the allowed one.
    cut_ratio: float = 4.0

    # --- Chroma (colour.py) ---
    min_chroma_limit: float = 4.0  # Denoising may change a pixel's chroma by this many levels,
    chroma_deviations: float = 3.0  # plus this many standard deviations of the brightness's noise.

    # --- Old frames (estimation/trust.py) ---
    # A cell is half outdated where the visible picture's squared change equals this plus its noise.
    outdated_change: float = 9.0
    recent_s: float = 0.15  # Up to this age, outdated cells are used: late is better than lost.
    old_s: float = 0.3  # From this age on, they are not used.
    assumed_frame_s: float = 1 / 30  # The age that each repeat adds, if the caller gives none.
    late_s: float = 0.05  # A frame that arrives this old was taken before the last visible one.
    fade_start_s: float = 0.5  # The whole frame begins to fade out at this age.
    fade_end_s: float = 1.5  # It is not used from this age on.
    trust_return_frames: int = 16  # Trust returns slowly, or it would blink at the sensor's rate.

    # --- A slow imager's motion (prediction.py) ---
    max_prediction_s: float = 0.2  # Motion is measured and extrapolated over at most this time.
    prediction_share: float = 0.9  # Limbs swing, so their speed does not quite last.
    max_flow_width_px: int = 320  # A wider picture is shrunk before its flow is measured.
    moved_levels: int = 10  # A smaller change between frames is not motion.
    prediction_reach_px: int = 15  # Only pixels in a square of this side round a change are moved.

    # --- Noise and camera motion (estimation/sensor_statistics.py) ---
    noise_quantile: float = 0.3  # The patches that change least hold nothing but noise.
    first_frame_noise_quantile: float = 0.1  # In one picture, only the smoothest blocks do.
    min_noise_patches: int = 6  # Fewer usable patches give no estimate.
    noise_update_rate: float = 0.4  # The weight of each new estimate.
    noise_settling_frames: int = 6  # Until this frame, every level is measured every time.
    noise_interval_frames: int = 16  # After that, each level is measured this rarely.
    max_noise_rise: float = 4.0  # Limits one estimate's rise, so that a cut is not taken for noise.
    slope_quantile: float = 0.4  # The quantile at which dark and bright patches are compared.
    min_slope_span: float = 20.0  # Patches that differ by fewer grey levels say little of a slope.
    slope_update_rate: float = 0.2  # The weight of each new slope.
    min_noise_factor: float = 0.2  # At no brightness is the noise below this share of the typical.
    still_px: float = 0.2  # A smaller motion counts as none.
    max_flow_step_px: float = 1.5  # The longest step of one Lucas-Kanade iteration.
    max_flow_iterations: int = 3  # The most iterations on one level.
    flow_gain: float = 0.87  # Central differences understate slopes, and so overstate the flow.
    min_motion_support: float = 0.05  # A motion with less support, such as smoke's, is not a pan.

    # --- Optical flow (estimation/optical_flow.py) ---
    half_vote_texture: float = 4.0  # The squared gradient at which a patch gets half a vote.

    # --- Resampling (placement.py) ---
    min_linear_zoom: float = 0.7  # Linear interpolation aliases below this zoom.
    max_linear_zoom: float = 2.0  # It shows a grid pattern above this one.
    min_doubling_zoom: float = 2.5  # From this zoom on, going by way of half the size is as sharp.

    # --- The warm colouring (colour.py) ---
    max_tint: float = 0.7  # The largest share of amber in a pixel.
    tint_start: float = 0.4  # The tint starts this far from the mean IR level towards white.
    tint_full: float = 0.8  # It is strongest from here on.


FUSION = FusionParameters()
