"""Options that several commands share."""

import signal
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fusenode.core.errors import InputError
from fusenode.imaging.fusion import COLOURINGS, METHODS
from fusenode.imaging.thermal import INSPECTION, PALETTES, UNITS

# For a command that fusewire parses itself.
UNPARSED = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
Endpoint = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        envvar="FUSENODE_ENDPOINT",
        help="The node's address; tcp://127.0.0.1:7600 by default.",
    ),
]
Duration = Annotated[float | None, Option(metavar="S", help="Stop after this many seconds.")]
Port = Annotated[
    int | None,
    Option(min=0, max=65535, metavar="N", help="The page's port; 7680, or any free one."),
]
Models = Annotated[
    list[Path] | None, Option(metavar="FOLDER", help="A model from `fusenode train`. Repeatable.")
]
AllowUser = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="A further user of this machine who may connect. Repeatable."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what has the same name.")]
CameraBits = Annotated[
    int | None, Option(min=8, max=16, metavar="N", help="How many of a file's 16 bits are used.")
]
IrProfile = Annotated[
    str | None,
    Option(metavar="NAME", help="The camera of raw IR frames: lepton, boson, p2pro or tc001."),
]
IrPalette = Annotated[
    str | None, Option(metavar="NAME", help=f"How the IR draws heat: {', '.join(PALETTES)}.")
]
IrMask = Annotated[
    list[str] | None,
    Option(metavar="X,Y,W,H", help="An IR box to ignore, such as a clock. Repeatable."),
]


def fusion_table(
    method: Annotated[str | None, Option(metavar="|".join(METHODS), help="map by default.")] = None,
    colouring: Annotated[
        str | None,
        Option(
            metavar="|".join((*COLOURINGS, INSPECTION)),
            help="warm tints what is hot. inspection draws temperatures, with a scale.",
        ),
    ] = None,
    span: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="The ends of inspection's scale, in Celsius.")
    ] = None,
    calibration: Annotated[
        Path | None, Option(metavar="RIG.json", help="A mapping from `fusenode calibrate`.")
    ] = None,
    no_align: Annotated[
        bool, Option("--no-align", help="Do not look for the rig's alignment.")
    ] = False,
    reference: Annotated[
        Path | None, Option(metavar="IMAGE", help="A clear picture of the scene, as the prior.")
    ] = None,
    output_size: Annotated[
        str | None, Option(metavar="WxH", help="The fused picture's size; the camera's by default.")
    ] = None,
    threads: Annotated[
        int | None, Option(metavar="N", help="Threads for fusion; 1 by default.")
    ] = None,
    ir_palette: IrPalette = None,
    ir_mask: IrMask = None,
    calibration_of: Annotated[
        list[str] | None,
        Option(metavar="INPUT=RIG.json", help="--calibration for a further input. Repeatable."),
    ] = None,
    palette_of: Annotated[
        list[str] | None,
        Option(metavar="INPUT=NAME", help="--ir-palette for a further input. Repeatable."),
    ] = None,
    mask_of: Annotated[
        list[str] | None,
        Option(metavar="INPUT=X,Y,W,H", help="--ir-mask for a further input. Repeatable."),
    ] = None,
) -> dict[str, object]:
    """The options as a launch file's [fusion] table, with None for those not given."""
    sensors: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for name, path in _assignments("--calibration-of", calibration_of):
        sensors[name]["calibration"] = str(Path(path).expanduser().absolute())
    for name, palette in _assignments("--palette-of", palette_of):
        sensors[name]["palette"] = palette
    for name, box in _assignments("--mask-of", mask_of):
        sensors[name].setdefault("masks", []).append(box)
    return {
        "method": method,
        "colouring": colouring,
        "span_celsius": span,
        "calibration": calibration and str(calibration.absolute()),
        "align": False if no_align else None,
        "reference": reference and str(reference.absolute()),
        "output_size": output_size,
        "threads": threads,
        "palette": ir_palette,
        "masks": ir_mask,
        "sensors": dict(sensors) or None,
    }


def _assignments(option: str, texts: list[str] | None) -> Iterator[tuple[str, str]]:
    for text in texts or ():
        name, _, value = text.partition("=")
        if not (name and value):
            raise InputError(
                f"{option} {text} names no input; start it with a sensor's name and =, "
                "or in `fuse` with the input's place, as in 3="
            )
        yield name, value


def thermal_table(
    ir_profile: IrProfile = None,
    ir_scale: Annotated[
        float | None, Option(metavar="X", help="The degrees that one IR count stands for.")
    ] = None,
    ir_offset: Annotated[
        float | None, Option(metavar="X", help="The temperature of an IR count of 0.")
    ] = None,
    ir_unit: Annotated[
        str | None, Option(metavar="|".join(UNITS), help="The unit of the IR's temperatures.")
    ] = None,
    emissivity: Annotated[
        float | None, Option(metavar="E", help="That of the surfaces, such as 0.95.")
    ] = None,
    reflected: Annotated[
        float | None, Option(metavar="CELSIUS", help="The temperature of what they reflect.")
    ] = None,
) -> dict[str, object]:
    """The options as keys of a launch file's [ir] table, with None for those not given."""
    return {
        "profile": ir_profile,
        "scale": ir_scale,
        "offset": ir_offset,
        "unit": ir_unit,
        "emissivity": emissivity,
        "reflected_celsius": reflected,
    }


def node_table(
    model: Models = None,
    loop: Annotated[bool, Option("--loop", help="Play files over and over.")] = False,
    wait_for: Annotated[
        list[str] | None,
        Option(metavar="TOPIC", help="Start only once TOPIC has a subscriber. Repeatable."),
    ] = None,
    view: Annotated[bool, Option("--view", help="Serve the viewer's web page too.")] = False,
    port: Port = None,
    endpoint: Endpoint = None,
    allow_user: AllowUser = None,
) -> dict[str, object]:
    """The options as a launch file's top level, with None for those not given."""
    return {
        "endpoint": endpoint,
        "users": allow_user,
        "loop": loop or None,
        "wait_for": wait_for,
        "models": absolute(model),
        "viewer": {"port": port} if port is not None else {} if view else None,
    }


def absolute(paths: list[Path] | None) -> list[str] | None:
    """Makes the command line's paths absolute, so that they do not start at a launch file."""
    return [str(path.absolute()) for path in paths] if paths else None


def on_interrupt(stop: Callable[[], object]) -> None:
    """Calls `stop` on Ctrl-C, on SIGTERM, and on SIGHUP unless nohup is in use."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: stop())
