"""Trains, loads and evaluates object models for the command line, and chooses their input."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from fusenode.core.envelope import Envelope
from fusenode.core.errors import InputError
from fusenode.core.models import check_destination, model_settings
from fusenode.core.recognizers import RecognizeFile, RecognizerKind
from fusenode.recognizers.objects.commands import (
    DEFAULT_BACKBONE,
    Annotate,
    BackboneName,
    CalibrationFile,
    Intrinsics,
    Ir,
    MaxAngle,
    NoAlign,
    Only,
    Scales,
    Thermal,
    Threshold,
    Units,
    hierarchy,
    is_detector,
)

if TYPE_CHECKING:
    from fusenode.core.sensors import Stream
    from fusenode.objects import ObjectFinder, ShapeFinder
    from fusenode.objects.detector.finder import Detector

log = logging.getLogger(__name__)

_DETECTOR_WORKER = "fusenode.recognizers.objects.detector_worker:DetectorWorker"


class ObjectsKind(RecognizerKind):
    worker = "fusenode.recognizers.objects.worker:ObjectsWorker"
    options = "fusenode.recognizers.objects.options:ObjectsOptions"
    needs_model = False
    keeps_lessons = True
    takes_folders = True

    def train(
        self,
        data: Annotated[
            Path | None,
            Argument(help="A folder of LABEL/ folders, of frames with boxes, or of meshes."),
        ] = None,
        *,
        output: Path,
        overwrite: bool,
        add_to: Annotated[
            Path | None, Option(metavar="MODEL", help="Keep all that this model knows, unchanged.")
        ] = None,
        units: Units = None,
        backbone: BackboneName = DEFAULT_BACKBONE,
        pretrained: Annotated[
            bool, Option("--pretrained", help="Use a detector of people, vehicles and more.")
        ] = False,
        detector: Annotated[
            str | None,
            Option(
                metavar="NAME_OR_ONNX", help="That detector; facebook/detr-resnet-50 by default."
            ),
        ] = None,
        labels: Annotated[
            str | None,
            Option(metavar="A,B,...|FILE", help="Its classes' names, if its file lacks them."),
        ] = None,
        layout: Annotated[
            str | None, Option(metavar="NAME", help="Its layout, if that is not recognised.")
        ] = None,
    ) -> None:
        """Learn objects from pictures, or from meshes and scans; or use a pretrained detector."""
        if pretrained or detector:
            given = {"DATA": data, "--add-to": add_to, "--units": units}
            chosen = None if backbone == DEFAULT_BACKBONE else backbone
            _refuse("a pretrained detector", given | {"--backbone": chosen})
            from fusenode.recognizers.objects.detector_training import save_detector

            save_detector(output, detector, labels, layout, overwrite=overwrite)
            return
        if not data:
            raise InputError("there is nothing to learn; name a folder, or give --pretrained")
        _refuse("taught objects", {"--labels": labels, "--layout": layout})

        from fusenode.objects import ObjectModel, train_shapes
        from fusenode.objects.model import loss_of_examples
        from fusenode.objects.shapes.finder import shape_digests
        from fusenode.objects.teaching.examples import example_digests
        from fusenode.objects.warming import warm_up
        from fusenode.recognizers.objects.data import read_examples, read_shapes
        from fusenode.recognizers.objects.training import train_objects

        start = ObjectModel.load(add_to) if add_to else None
        shapes = read_shapes(data, units)
        pictures = None if shapes else read_examples(data)
        digests = example_digests(pictures[0]) if pictures else shape_digests(shapes)
        kept = (start or ObjectModel(bool(pictures), 1)).with_example_digests(digests).examples
        check_destination(output, self.name, loss_of_examples(kept), overwrite=overwrite)
        warm_up()
        if pictures:
            named = None if backbone.lower() == "none" else backbone
            model = train_objects(*pictures, start, backbone=named)
        else:
            model = train_shapes(shapes, start)
        model.save(output, overwrite=overwrite)
        known = ", ".join(model.labels)
        log.info("the model has %d layers, and knows %s", model.network.depth, known)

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
        ir: Ir = None,
        thermal: Thermal = False,
        calibration: CalibrationFile = None,
        no_align: NoAlign = False,
        only: Only = None,
    ) -> RecognizeFile:
        if annotate:
            _check_annotations(annotate, [*files, ir] if ir else files)
        names = Counter[str]()

        def drawings_of(file: Path) -> Path | None:
            # a/0.png and b/0.png would otherwise be drawn into one file.
            names[name := file.name.casefold() if file.is_file() else ""] += 1
            return annotate / str(names[name]) if annotate and names[name] > 1 else annotate

        if is_detector(model):
            from fusenode.capture.source_types import is_still
            from fusenode.recognizers.objects.detector_files import Pairing, detect_in_file

            _refuse_search_options(scales, max_angle, intrinsics, units)
            pairing = Pairing(ir, thermal, calibration, not no_align)
            partners, detector = pairing.partners_of(files), _detector(model, only)
            if threshold is None and any(is_still(file) or file.is_dir() for file in files):
                log.info(
                    "stills also list unlikely objects, and each score is a probability; "
                    "give --threshold 0.5 for only those that a node would report"
                )
            return lambda file: detect_in_file(
                detector, file, replace(pairing, ir=partners[file]), threshold, drawings_of(file)
            )

        from fusenode.capture.files.stills.folders import list_images
        from fusenode.recognizers.objects.recognition import FileHypothesis, recognize_objects

        _refuse_detector_options(ir, thermal, calibration, no_align, only)
        finder = _finder(model, threshold, scales, max_angle)
        lens = _numbers(intrinsics, 4, "--intrinsics")

        def recognize(path: Path) -> Iterator[Envelope]:
            for file in list_images(path) if path.is_dir() else [path]:
                for each in recognize_objects(
                    finder, file, intrinsics=lens, units=units, annotate=drawings_of(file)
                ):
                    yield FileHypothesis.of(each, file)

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
        ir: Ir = None,
        thermal: Thermal = False,
        calibration: CalibrationFile = None,
        no_align: NoAlign = False,
        only: Only = None,
    ) -> None:
        from fusenode.recognizers.objects.evaluation import evaluate_objects
        from fusenode.recognizers.objects.report import scores_table

        if is_detector(model):
            from fusenode.recognizers.objects.detector_evaluation import evaluate_detector
            from fusenode.recognizers.objects.detector_files import Pairing

            _refuse_search_options(scales, max_angle, intrinsics, units)
            pairing = Pairing(ir, thermal, calibration, not no_align)
            detector = _detector(model, only)
            print(scores_table(evaluate_detector(detector, data, split, pairing, threshold)))
            return
        _refuse_detector_options(ir, thermal, calibration, no_align, only)
        finder = _finder(model, threshold, scales, max_angle)
        lens = _numbers(intrinsics, 4, "--intrinsics")
        evaluation = evaluate_objects(finder, data, split=split, intrinsics=lens, units=units)
        print(scores_table(evaluation))

    def select_inputs(
        self, model: str | None, names: Sequence[str] | None, streams: "Sequence[Stream]"
    ) -> "list[Stream]":
        """By default, a model of pictures reads a camera, and a model of shapes reads depth."""
        from fusenode.core.sensors import first_stream, stream_named

        if is_detector(model):
            return _detector_inputs(names, streams)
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

    def plan_worker(
        self, options: dict[str, Any], fused: Sequence[str], imagers: Sequence[Mapping[str, Any]]
    ) -> tuple[str, dict[str, Any]]:
        from fusenode.recognizers.objects.options import DETECTOR_KEYS, TAUGHT_KEYS

        if not is_detector(options["model"]):
            _refuse("taught objects", {key: options.get(key) for key in sorted(DETECTOR_KEYS)})
            return self.worker, options
        _refuse("a pretrained detector", {key: options.get(key) for key in sorted(TAUGHT_KEYS)})
        names = [each["name"] for each in options["inputs"]]
        if names[1:] and (others := [name for name in names if name not in (*fused, "fused")]):
            raise InputError(
                f"{options['name']} reads several pictures, and {others[0]} is not among the fused "
                "ones; give it `inputs` that are fused, or only one"
            )
        if names[1:] and {fused[0], "fused"}.isdisjoint(names):
            raise InputError(
                f"{options['name']} reads several pictures, which are all aligned to {fused[0]}; "
                f"add {fused[0]} or fused to its `inputs`"
            )
        own = {key: value for key, value in options.items() if key != "lessons"}
        return _DETECTOR_WORKER, own | {"imagers": imagers}

    def add_commands(self, app: Typer) -> None:
        app.command()(hierarchy)


def _detector_inputs(names: Sequence[str] | None, streams: "Sequence[Stream]") -> "list[Stream]":
    """By default, they are the first camera, the first thermal camera, and their fused picture."""
    from fusenode.core.sensors import USUAL_STREAMS, first_stream, stream_named

    if names:
        chosen = list(dict.fromkeys(stream_named(name, streams) for name in names))
        if wrong := [each.name for each in chosen if each.kind in ("depth", "microphone")]:
            raise InputError(f"a pretrained detector reads pictures; remove the input {wrong[0]!r}")
        return chosen
    pair = [first_stream(streams, kind) for kind in ("camera", "thermal")]
    if all(each in streams for each in pair):
        return [USUAL_STREAMS["fused"], *pair]
    return [first_stream(streams, "camera", "thermal")]


def _refuse(what: str, given: Mapping[str, object]) -> None:
    for name, value in given.items():
        if value is not None and value is not False:
            raise InputError(f"{name} is not for {what}; leave it out")


def _refuse_search_options(*values: object) -> None:
    names = "--scales", "--max-angle", "--intrinsics", "--units"
    _refuse("a pretrained detector", dict(zip(names, values, strict=True)))


def _refuse_detector_options(*values: object) -> None:
    names = "--ir", "--thermal", "--calibration", "--no-align", "--only"
    _refuse("taught objects", dict(zip(names, values, strict=True)))


def _detector(model: Path, only: str | None) -> "Detector":
    from fusenode.objects.detector.finder import Detector
    from fusenode.objects.detector.model import DetectorModel

    return Detector(DetectorModel.load(model), only and [each.strip() for each in only.split(",")])


def _check_annotations(folder: Path, files: Sequence[Path]) -> None:
    """Refuses to overwrite an input with a drawing, which is named FILE.png or FILE-FRAME.png."""
    names, place = {file.name for file in files}, folder.resolve()
    for file in files:
        if file.resolve() == place:
            raise InputError(f"{file} holds the inputs; annotate another folder")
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
