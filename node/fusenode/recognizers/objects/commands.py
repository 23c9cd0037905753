"""`train`, `recognize` and `evaluate` for object models, and `fusenode hierarchy`."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from fusenode.cli import models, options
from fusenode.core.errors import InputError
from fusenode.core.models import check_destination

if TYPE_CHECKING:
    from fusenode.objects import ObjectFinder, ShapeFinder

log = logging.getLogger(__name__)

Units = Annotated[
    str | None,
    Option(metavar="m|cm|mm", help="Of PLY and PCD files; by default mm if over 20 across."),
]
Intrinsics = Annotated[
    str | None, Option(metavar="FX,FY,CX,CY", help="The depth camera's, in pixels.")
]
Annotate = Annotated[
    Path | None, Option(metavar="FOLDER", help="Also draw the objects found, into this folder.")
]
Threshold = Annotated[
    float | None, Option(min=0, max=1, help="The least score of an object that is reported.")
]
Scales = Annotated[
    str | None, Option(metavar="MIN,MAX", help="Objects' sizes against the taught: 0.7,1.8.")
]
MaxAngle = Annotated[
    float | None,
    Option(metavar="DEG", min=0, max=180, help="How far objects may tilt against the taught."),
]
Source = Annotated[
    str | None,
    Option(metavar="TOPIC", help="Where to look for objects: camera, ir, fused, depth or a topic."),
]


@dataclass(frozen=True)
class Search:
    """The options that `recognize` and `evaluate` have for object models."""

    threshold: Threshold = None
    scales: Scales = None
    max_angle: MaxAngle = None
    intrinsics: Intrinsics = None
    units: Units = None

    def lens(self) -> Any:
        return _numbers(self.intrinsics, 4, "--intrinsics")


def train(
    data: Annotated[
        Path,
        Argument(help="A folder of LABEL/ folders, of frames with boxes.csv, or of LABEL.ply."),
    ],
    output: models.Output,
    add_to: Annotated[
        Path | None, Option(metavar="MODEL", help="Keep all that this model knows, unchanged.")
    ] = None,
    units: Units = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Learn objects from pictures, or from meshes and scans."""
    check_destination(output, "objects", overwrite=overwrite)

    from fusenode.objects import ObjectModel, train_objects, train_shapes
    from fusenode.objects.model import loss_of_examples
    from fusenode.objects.shapes.finder import shape_digests
    from fusenode.objects.teaching.examples import example_digests
    from fusenode.objects.warming import warm_up
    from fusenode.recognizers.objects.data import read_examples, read_shapes

    start = ObjectModel.load(add_to) if add_to else None
    shapes = read_shapes(data, units)
    pictures = None if shapes else read_examples(data)
    digests = example_digests(pictures[0]) if pictures else shape_digests(shapes)
    kept = (start or ObjectModel(bool(pictures), 1)).noting(digests).examples
    check_destination(output, "objects", loss_of_examples(kept), overwrite=overwrite)
    warm_up()
    model = train_objects(*pictures, start) if pictures else train_shapes(shapes, start)
    model.save(output, overwrite=overwrite)
    log.info("the model has %d layers, and knows %s", model.network.depth, ", ".join(model.labels))
    print(output)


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


def check_annotations(folder: Path, files: list[Path]) -> None:
    """Refuses to draw one input over another. A drawing is named FILE.png or FILE-FRAME.png."""
    names, place = {file.name for file in files}, folder.resolve()
    for file in files:
        drawn = re.fullmatch(r"(.+?)(-\d{6,})?\.png", file.name)
        if drawn and drawn[1] in names and file.parent.resolve() == place:
            raise InputError(f"{file} is an input and would be drawn over; annotate another folder")


def recognizer(model: Path, search: Search, annotate: Path | None) -> models.Recognize:
    from fusenode.recognizers.objects.recognition import recognize_objects

    finder, lens, units = _finder(model, search), search.lens(), search.units
    names = Counter[str]()

    def recognize(file: Path) -> Iterator[dict[str, Any]]:
        # a/0.png and b/0.png would otherwise be drawn into one file.
        names[name := file.name.casefold()] += 1
        folder = annotate / str(names[name]) if annotate and names[name] > 1 else annotate
        found = recognize_objects(finder, file, intrinsics=lens, units=units, annotate=folder)
        return (each.to_dict() for each in found)

    return recognize


def evaluate(model: Path, data: Path, split: str | None, search: Search) -> None:
    from fusenode.recognizers.objects.evaluation import evaluate_objects
    from fusenode.recognizers.objects.report import scores_table

    finder, lens = _finder(model, search), search.lens()
    evaluation = evaluate_objects(finder, data, split=split, intrinsics=lens, units=search.units)
    print(scores_table(evaluation))


def _finder(model: Path, search: Search) -> "ObjectFinder | ShapeFinder":
    from fusenode.objects import ObjectFinder, ObjectModel, ShapeFinder
    from fusenode.objects.finder import SCALES
    from fusenode.objects.warming import warm_up

    loaded, scales = ObjectModel.load(model), _numbers(search.scales, 2, "--scales")
    if not loaded.planar and (scales or search.max_angle is not None):
        raise InputError(
            "shapes are searched at one size and every angle; drop --scales and --max-angle"
        )
    warm_up()
    if not loaded.planar:
        return ShapeFinder(loaded, threshold=search.threshold)
    max_angle_deg = 180 if search.max_angle is None else search.max_angle
    return ObjectFinder(
        loaded, threshold=search.threshold, scales=scales or SCALES, max_angle_deg=max_angle_deg
    )


def _numbers(text: str | None, count: int, option: str) -> Any:
    if text is None:
        return None
    try:
        if len(numbers := tuple(map(float, re.split(r"[,;\s]+", text.strip())))) == count:
            return numbers
    except ValueError:
        pass
    raise InputError(f"{option} {text!r} is unusable; give {count} numbers with commas between")
