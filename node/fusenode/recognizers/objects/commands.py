"""`fusenode hierarchy`, and the command-line options of object models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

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
Source = Annotated[
    str | None,
    Option(metavar="TOPIC", help="Where to look for objects: camera, ir, fused, depth or a topic."),
]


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
