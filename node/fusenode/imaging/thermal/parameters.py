"""The tuned constants of thermal conditioning."""

from typing import NamedTuple


class ThermalParameters(NamedTuple):
    """The constants that were tuned. What a user can set is in `ThermalSettings`.

    The tone curve was developed with a Lepton clip by The Cacophony Project. No fit to data is
    recorded for the other values, so treat them as chosen by reasoning. `benchmarks/thermal.py`
    checks the palette values on VIFB's IR pictures, coloured and saved as JPEG.

    Levels are 8-bit grey levels, and a deviation is one standard deviation of the background.
    """

    # --- The tone curve (tone.py) ---
    background_level: float = 90.0  # The level of the background's median.
    cold_knee_level: float = 40.0  # Below this, the curve is compressed to fit cold things in.
    hot_knee_level: float = 155.0  # Above this, it is compressed to fit hot things in.
    overflow_levels: float = 45.0  # The most levels that a fire may take from a person's range.
    linear_slope: float = 17.0  # The linear part of the slope, in levels per deviation.
    equalised_slope: float = 34.0  # The weight of the part that equalises the histogram.
    linear_reach: float = 7.0  # The linear slope has halved at this many deviations.
    max_noise_levels: float = 3.0  # The slope is limited, so that noise stays below this.
    min_noise_counts: float = 0.6  # The smallest noise that a sensor is assumed to have.
    background_reach: float = 4.0  # Pixels within this many deviations are background.
    # The background is kept while it fills this share of the picture and its rival is colder.
    min_share_beside_cold: float = 0.15
    min_share_beside_hot: float = 0.45  # The same, when its rival is hotter.
    # The share of the way to the target curve per frame, in a still scene.
    still_rate: float = 0.015
    catch_up_rate: float = 0.06  # Added to that rate when the curve is far from its target.
    catch_up_levels: float = 20.0  # The median error at which all of it is added.
    cut_rate: float = 0.6  # From this rate up, the scene has changed and the curve is replaced.
    frames_per_target: int = 4  # A still scene's target curve is computed this rarely.

    # --- Defective pixels (defects.py) ---
    stuck_frames: int = 6  # A stuck pixel keeps its value for this many frames.
    # A real point raises its eight neighbours by this share of its excess.
    min_halo_share: float = 0.04
    max_cluster_pixels: int = 6  # The most outliers among 5x5 pixels. A dead line has five.

    # --- Recognising palettes (palettes.py) ---
    max_grey_tint_levels: int = 12  # A grey pixel's channels differ by at most this.
    max_palette_misfit: float = 12.0  # The largest mean distance in YCbCr from a palette's colours.
    min_palette_span_levels: int = 32  # A narrower range of colours identifies no palette.
    palette_hysteresis: float = 0.7  # Another palette must have this share of the present misfit.
    frames_per_palette_check: int = 8  # The palette is recognised again this often.
    palette_sample_pixels: int = 300  # The number of pixels from which it is recognised.

    # --- Sampling and masks (masks.py) ---
    sample_pixels: int = 2500  # The number of pixels from which statistics are taken.
    mask_blur_px: tuple[int, ...] = (9, 9)  # The size of the blur over a filled mask.


THERMAL = ThermalParameters()
