"""`fusenode hierarchy`, and the command-line options of object models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fusenode.core.models import model_settings

DEFAULT_BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"

BackboneName = Annotated[
    str,
    Option(
        metavar="NAME", help="The pretrained network or folder that describes patches, or none."
    ),
]
Units = Annotated[
    str | None,
    Option(
        metavar="m|cm|mm|in",
        help="The unit of meshes and scans; by default mm if over 20 wide, or else m.",
    ),
]
Intrinsics = Annotated[
    str | None, Option(metavar="FX,FY,CX,CY", help="The depth camera's intrinsics, in pixels.")
]
Annotate = Annotated[
    Path | None, Option(metavar="FOLDER", help="Also draw the objects found, into this folder.")
]
Threshold = Annotated[
    float | None, Option(min=0, max=1, help="The lowest score of an object that is reported.")
]
Scales = Annotated[
    str | None,
    Option(
        metavar="MIN,MAX", help="Sizes to search for, relative to the examples; 0.7,1.8 by default."
    ),
]
MaxAngle = Annotated[
    float | None,
    Option(metavar="DEG", min=0, max=180, help="How far objects may be rotated from the examples."),
]
Ir = Annotated[
    Path | None,
    Option(metavar="PATH", help="The thermal camera's picture, folder or video of the same scene."),
]
Thermal = Annotated[bool, Option("--thermal", help="The 8-bit pictures are a thermal camera's.")]
CalibrationFile = Annotated[
    Path | None, Option(metavar="RIG.json", help="A mapping from `fusenode calibrate`, for --ir.")
]
NoAlign = Annotated[bool, Option("--no-align", help="The IR shows the same view already.")]
Only = Annotated[
    str | None, Option(metavar="LABELS", help="What a pretrained detector reports, as person,car.")
]
Source = Annotated[
    str | None,
    Option(metavar="TOPIC", help="Where to look for objects: camera, ir, fused, depth or a topic."),
]


def is_detector(model: str | Path | None) -> bool:
    return bool(model and "detector" in model_settings(model))


def hierarchy(
    model: Annotated[Path, Argument(help="A folder that `fusenode train objects` wrote.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE.png", help="Also draw it.")
    ] = None,
) -> None:
    """Show the layers and the shared parts that an object model has learned."""
    from fusenode.imaging.stills import write_image
    from fusenode.objects import ObjectModel
    from fusenode.objects.drawing import hierarchy_picture
    from fusenode.recognizers.report import markdown_table

    loaded = ObjectModel.load(model)
    if output:
        write_image(output, hierarchy_picture(loaded))
    rows = [(layer, *counts.values()) for layer, counts in enumerate(loaded.layers())]
    print(markdown_table(("Layer", "Vertices", "Shared by views", "Shared by objects"), rows))
