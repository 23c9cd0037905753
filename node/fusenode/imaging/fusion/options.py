"""The user's choices for image fusion. Importing this loads neither Numba nor OpenCV."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fusenode.imaging.thermal.settings import Box

if TYPE_CHECKING:
    from fusenode.imaging.calibration import Calibration

METHODS = ("map", "ml", "average", "select")
COLOURINGS = ("natural", "warm")
MAX_IMAGERS = 4


@dataclass(frozen=True)
class Imager:
    """Describes a third or fourth imager for `ImageFusion`.

    Attributes:
        name: Its key in `ImageFusion.noise`. The first two imagers are "visible" and "ir".
        thermal: Whether brighter means warmer. Warm bodies are kept only from thermal imagers.
        calibration: Where its picture lies in the visible one. None means the same view.
        palette: A thermal imager's palette, as in `ThermalSettings`.
        masks: Boxes to ignore, each (x, y, width, height) in this imager's own pixels.
    """

    name: str
    thermal: bool = False
    calibration: "Calibration | None" = None
    palette: str = "auto"
    masks: tuple[Box, ...] = ()
