"""The user's settings for a thermal camera. Importing this loads neither numpy nor OpenCV."""

from dataclasses import dataclass
from numbers import Integral

from fusenode.core.errors import InputError

PALETTES = (
    "auto",
    "white-hot",
    "black-hot",
    "ironbow",
    "rainbow",
    "rainbow-hc",
    "jet",
    "turbo",
    "opencv-rainbow",
    "hot",
    "inferno",
    "viridis",
)

INSPECTION = "inspection"  # the colouring that draws an `InspectionPicture`
UNITS = ("celsius", "kelvin", "fahrenheit")
ZERO_CELSIUS_K = 273.15

Box = tuple[int, int, int, int]


@dataclass(frozen=True)
class Radiometry:
    """Describes how a thermal source's values become temperatures.

    Attributes:
        scale: A pixel's temperature is its value times `scale`, plus `offset`.
        offset: See `scale`.
        unit: The unit of that temperature: "celsius", "kelvin" or "fahrenheit". By default, it is
            Celsius if there is an offset. Otherwise the values must show which of the first two.
        emissivity: That of the surfaces, above 0 and up to 1. By default, it is what a FLIR file
            states, and no correction is made for other sources.
        reflected_celsius: The apparent temperature of what the surfaces reflect. By default, it is
            what a FLIR file states, or 20.

    Raises:
        InputError: A value is out of its range.
    """

    scale: float | None = None
    offset: float | None = None
    unit: str | None = None
    emissivity: float | None = None
    reflected_celsius: float | None = None

    def __post_init__(self) -> None:
        if self.unit not in (None, *UNITS):
            raise InputError(f"there is no unit {self.unit!r}; choose from {', '.join(UNITS)}")
        if self.scale is not None and not self.scale > 0:
            raise InputError(f"the scale is {self.scale}; give degrees per count, such as 0.04")
        if self.emissivity is not None and not 0 < self.emissivity <= 1:
            raise InputError(f"the emissivity is {self.emissivity}; give a share, such as 0.95")
        if self.reflected_celsius is not None and not self.reflected_celsius > -ZERO_CELSIUS_K:
            raise InputError("the reflected temperature is below absolute zero; give it in Celsius")

    @property
    def states_scale(self) -> bool:
        return (self.scale, self.offset, self.unit) != (None, None, None)

    @property
    def describes_surface(self) -> bool:
        return (self.emissivity, self.reflected_celsius) != (None, None)


@dataclass(frozen=True)
class ThermalSettings:
    """Describes how a thermal camera draws its picture.

    Attributes:
        palette: "auto", "white-hot", "black-hot", "ironbow", "rainbow", "rainbow-hc", "jet",
            "turbo", "opencv-rainbow", "hot", "inferno" or "viridis". Case and punctuation are
            ignored. "auto" recognises the colour palettes, but never chooses black-hot.
        masks: Boxes to ignore, such as a burnt-in clock or logo. Each is (x, y, width, height) in
            whole IR pixels, from the top left corner.

    Raises:
        InputError: The palette is unknown, or a mask is not a valid box.
    """

    palette: str = "auto"
    masks: tuple[Box, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "palette", _palette_named(self.palette))
        object.__setattr__(self, "masks", tuple(_box(mask) for mask in self.masks))


def _palette_named(text: str) -> str:
    """Returns a palette's standard name. Cameras write White Hot, WhiteHot or white_hot."""
    letters = "".join(filter(str.isalnum, str(text).lower()))
    for name in PALETTES:
        if letters == name.replace("-", ""):
            return name
    raise InputError(f"there is no thermal palette {text!r}; choose from {', '.join(PALETTES)}")


def _box(mask: object) -> Box:
    match mask:
        case [Integral() as x, Integral() as y, Integral() as width, Integral() as height]:
            box = int(x), int(y), int(width), int(height)
            if min(box[:2]) >= 0 and min(box[2:]) > 0:
                return box
    raise InputError(
        f"the thermal mask {mask!r} is not a box; give X,Y,W,H in whole IR pixels, "
        "from the top left corner, with W and H above zero"
    )
