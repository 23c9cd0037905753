"""What a user can say about their thermal camera's picture. Loads neither numpy nor OpenCV."""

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
    """`palette` is how the camera draws heat; `masks` are (x, y, w, h) boxes of it to ignore."""

    palette: str = "auto"
    masks: tuple[Box, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "palette", _palette_named(self.palette))
        object.__setattr__(self, "masks", tuple(_box(mask) for mask in self.masks))


def _palette_named(text: str) -> str:
    """Cameras' menus spell these in many ways: White Hot, WhiteHot, white_hot."""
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
