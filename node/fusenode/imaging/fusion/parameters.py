"""The tuned constants of image fusion."""

from typing import NamedTuple


class FusionParameters(NamedTuple):
    """The constants that were tuned, as opposed to those that follow from the mathematics.

    They were chosen on the RoadScene, TNO and M3SVD data sets and on synthetic scenes whose truth
    is known. VIFB was kept for testing. The two model errors were fitted on the synthetic scenes;
    for the other values, it is not recorded which of the sets decided them.

    Numba compiles the values into the kernels, so they cannot change at run time. Variances are in
    grey levels squared, and a cell is 4x4 pixels of a pyramid level.
    """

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
    # Model error, as a share of the scene's variance: beta is not exactly 1.
    gain_error: float = 0.002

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
    glare_dimming: float = 0.45  # The share of the excess over that level that is removed.
    # A difference between the sensors' means is left uncorrected up to this share of the visible
    # mean.
    mean_tolerance: float = 0.27
    night_mean: float = 50.0  # Below this mean grey level, the IR may brighten the picture freely.
    day_mean: float = 100.0  # Above this one, it may do so only within the tolerance.
    body_radius_px: int = 4  # In base pixels. Anything warm and larger is background.

    # --- Averaging over time (estimation/temporal_filter.py) ---
    max_keep_still: float = 0.88  # The largest weight of the last picture, for a still camera.
    max_keep_panning: float = 0.7  # It is lower in a pan, because each shift blurs a little.
    change_margin: float = 1.6  # A still cell may change by this multiple of its noise variance.
    change_tolerance: float = 4.0  # The further variance that codecs and gain controls cause.
    min_limit_levels: float = 2.8  # The grey levels of the past that may remain in a moving cell.
    # Added in a still cell, in standard deviations of the allowed change.
    limit_deviations: float = 1.6
    level_noise_overlap: float = 1.2  # Levels share some noise, so its total exceeds their sum.
    # At a cut, most squared changes exceed this multiple of the allowed one.
    cut_ratio: float = 4.0

    # --- Old IR frames (estimation/ir_trust.py) ---
    # Trust halves where the visible picture's squared change equals this, plus its noise variance,
    # plus a share of the IR's energy.
    outdated_change: float = 9.0
    # That share. It keeps a moving person whom only the IR sees: drawn a little late, they cause no
    # double image.
    outdated_ir_share: float = 0.3
    # The share on the coarsest level, which would otherwise leave a glow where the person was.
    coarsest_outdated_ir_share: float = 0.05
    recent_ir_s: float = 0.12  # The shares shrink after this age, one period of a 9 Hz camera.
    assumed_frame_s: float = 1 / 30  # The age that each repeat adds, if the caller gives none.
    late_ir_s: float = 0.05  # A frame that arrives this old was taken before the last visible one.
    ir_fade_start_s: float = 0.5  # The IR begins to fade out at this age.
    ir_fade_end_s: float = 1.5  # It is not used from this age on.
    trust_return_frames: int = 16  # Trust returns slowly, or it would blink at the IR's rate.

    # --- Noise and camera motion (estimation/sensor_statistics.py) ---
    noise_quantile: float = 0.3  # The patches that change least hold nothing but noise.
    first_frame_noise_quantile: float = 0.1  # In one picture, only the smoothest blocks do.
    min_noise_patches: int = 6  # Fewer usable patches give no estimate.
    noise_update_rate: float = 0.4  # The weight of each new estimate.
    noise_settling_frames: int = 6  # Until this frame, every level is measured every time.
    noise_interval_frames: int = 16  # After that, each level is measured this rarely.
    max_noise_rise: float = 4.0  # Limits one estimate's rise, so that a cut is not taken for noise.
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

    # --- The warm colouring (colour.py) ---
    max_tint: float = 0.7  # The largest share of amber in a pixel.
    tint_start: float = 0.4  # The tint starts this far from the mean IR level towards white.
    tint_full: float = 0.8  # It is strongest from here on.


FUSION = FusionParameters()
