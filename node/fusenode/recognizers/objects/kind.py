"""Trains, loads and evaluates object models for the command line, and chooses their input."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from fusenode.core.envelope import Envelope
from fusenode.core.errors import InputError
from fusenode.core.models import check_destination, model_settings
from fusenode.core.recognizers import RecognizeFile, RecognizerKind
from fusenode.recognizers.objects.commands import (
    Annotate,
    Intrinsics,
    MaxAngle,
    Scales,
    Threshold,
    Units,
    hierarchy,
)

if TYPE_CHECKING:
    from fusenode.core.sensors import Stream
    from fusenode.objects import ObjectFinder, ShapeFinder

log = logging.getLogger(__name__)


class ObjectsKind(RecognizerKind):
    worker = "fusenode.recognizers.objects.worker:ObjectsWorker"
    options = "fusenode.recognizers.objects.options:ObjectsOptions"
    needs_model = False
    keeps_lessons = True

    def train(
        self,
        data: Annotated[
            Path,
            Argument(help="A folder of LABEL/ folders, of frames with boxes, or of meshes."),
        ],
        *,
        output: Path,
        overwrite: bool,
        add_to: Annotated[
            Path | None, Option(metavar="MODEL", help="Keep all that this model knows, unchanged.")
        ] = None,
        units: Units = None,
    ) -> None:
        """Learn objects from pictures, or from meshes and scans."""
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
        kept = (start or ObjectModel(bool(pictures), 1)).with_example_digests(digests).examples
        check_destination(output, self.name, loss_of_examples(kept), overwrite=overwrite)
        warm_up()
        model = train_objects(*pictures, start) if pictures else train_shapes(shapes, start)
        model.save(output, overwrite=overwrite)
        labels = ", ".join(model.labels)
        log.info("the model has %d layers, and knows %s", model.network.depth, labels)

    def load(
        self,
        model: Path,
        files: Sequence[Path],
        annotate: Annotate = None,
        threshold: Threshold = None,
        scales: Scales = None,
        max_angle: MaxAngle = None,
        intrinsics: Intrinsics = None,
        units: Units = None,
    ) -> RecognizeFile:
        if annotate:
            _check_annotations(annotate, files)

        from fusenode.recognizers.objects.recognition import recognize_objects

        finder = _finder(model, threshold, scales, max_angle)
        lens = _numbers(intrinsics, 4, "--intrinsics")
        names = Counter[str]()

        def recognize(file: Path) -> Iterator[Envelope]:
            # a/0.png and b/0.png would otherwise be drawn into one file.
            names[name := file.name.casefold()] += 1
            folder = annotate / str(names[name]) if annotate and names[name] > 1 else annotate
            return recognize_objects(finder, file, intrinsics=lens, units=units, annotate=folder)

        return recognize

    def evaluate(
        self,
        model: Path,
        data: Path,
        split: str | None,
        threshold: Threshold = None,
        scales: Scales = None,
        max_angle: MaxAngle = None,
        intrinsics: Intrinsics = None,
        units: Units = None,
    ) -> None:
        from fusenode.recognizers.objects.evaluation import evaluate_objects
        from fusenode.recognizers.objects.report import scores_table

        finder = _finder(model, threshold, scales, max_angle)
        lens = _numbers(intrinsics, 4, "--intrinsics")
        evaluation = evaluate_objects(finder, data, split=split, intrinsics=lens, units=units)
        print(scores_table(evaluation))

    def select_inputs(
        self, model: str | None, names: Sequence[str] | None, streams: "Sequence[Stream]"
    ) -> "list[Stream]":
        """By default, a model of pictures reads a camera, and a model of shapes reads depth."""
        from fusenode.core.sensors import first_stream, stream_named

        of_pictures = not model or model_settings(model).get("planar", True)
        if not names:
            kinds = ("camera", "thermal") if of_pictures else ("depth",)
            return [first_stream(streams, *kinds)]
        stream = stream_named(names[0], streams)
        if len(names) > 1 or stream.kind == "microphone":
            raise InputError("an object model reads one stream of pictures; give one such input")
        if stream.kind == "depth" and of_pictures:
            raise InputError(
                "depth needs a model taught from meshes or scans; name one with --model"
            )
        return [stream]

    def add_commands(self, app: Typer) -> None:
        app.command()(hierarchy)


def _check_annotations(folder: Path, files: Sequence[Path]) -> None:
    """Refuses to overwrite an input with a drawing, which is named FILE.png or FILE-FRAME.png."""
    names, place = {file.name for file in files}, folder.resolve()
    for file in files:
        drawn = re.fullmatch(r"(.+?)(-\d{6,})?\.png", file.name)
        if drawn and drawn[1] in names and file.parent.resolve() == place:
            raise InputError(f"{file} is an input and would be drawn over; annotate another folder")


def _finder(
    model: Path, threshold: float | None, scales_text: str | None, max_angle: float | None
) -> "ObjectFinder | ShapeFinder":
    from fusenode.objects import ObjectFinder, ObjectModel, ShapeFinder
    from fusenode.objects.finder import SCALES
    from fusenode.objects.warming import warm_up

    loaded, scales = ObjectModel.load(model), _numbers(scales_text, 2, "--scales")
    if not loaded.planar and (scales or max_angle is not None):
        raise InputError(
            "shapes are searched at one size and every angle; drop --scales and --max-angle"
        )
    warm_up()
    if not loaded.planar:
        return ShapeFinder(loaded, threshold=threshold)
    max_angle_deg = 180 if max_angle is None else max_angle
    return ObjectFinder(
        loaded, threshold=threshold, scales=scales or SCALES, max_angle_deg=max_angle_deg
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
