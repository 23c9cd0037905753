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

Box = tuple[int, int, int, int]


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
