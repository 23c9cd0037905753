"""Makes a `DetectorModel` from a model on Hugging Face, or from a user's ONNX file."""

import ast
import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError, suggestion
from fusenode.core.files import read_json
from fusenode.imaging.calibration import Size
from fusenode.objects.detector.labels import COCO_80, COCO_91, UNUSED
from fusenode.objects.detector.layouts import LAYOUTS, Outputs, layout_name_of
from fusenode.objects.detector.model import DetectorModel
from fusenode.objects.detector.network import open_detector, run_detector
from fusenode.objects.pictures import in_colour
from fusenode.recognizers.pretrained.detr import detr
from fusenode.recognizers.pretrained.hub import fetch

log = logging.getLogger(__name__)

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
_MAX_ONNX_BYTES = 1 << 30
_USUAL_SIZE, _OTHER_SIZE = (640, 640), (384, 288)


def make_detector(
    name: str = DEFAULT_DETECTOR,
    labels: Sequence[str] | None = None,
    layout: str | None = None,
    *,
    quantise: bool = True,
) -> DetectorModel:
    """Fetches or reads a detector, and finds out how to run it.

    Args:
        name: An ONNX file; or a name on Hugging Face, or a folder with a copy of such a model.
        labels: The label of each class. By default they come from the file or its `config.json`.
        layout: A key of `LAYOUTS`. By default it is told from the network's outputs.
        quantise: Whether a DETR that is built from weights gets 8-bit integers.

    Raises:
        InputError: If it cannot be had, or is not a detector in a known layout.
    """
    if layout and layout not in LAYOUTS:
        raise InputError(f"there is no layout {layout!r:.40}; {suggestion(layout, LAYOUTS)}")
    if (path := Path(name)).suffix.lower() == ".onnx":
        if not path.is_file() or path.stat().st_size > _MAX_ONNX_BYTES:
            raise InputError(f"{path} is not a file of at most 1 GB; check the path")
        configs = (folder / "config.json" for folder in path.absolute().parents[:2])
        stated = next(filter(None, map(_labels_in_config, configs)), None)
        return _inspected(path.name, path.read_bytes(), labels, stated, layout)
    config_file = fetch(name, "config.json")
    stated = _labels_in_config(config_file)
    if name == DEFAULT_DETECTOR:
        stated = COCO_91  # its own list also names eleven classes that it never learned
    if onnx := _built_detr(name, config_file, quantise):
        return _inspected(name, onnx, labels, stated, "detr")
    try:
        onnx = fetch(name, "onnx/model.onnx").read_bytes()
    except InputError:
        raise InputError(
            f"{name} is not a DETR with a ResNet, and has no onnx/model.onnx; "
            "export it to ONNX and name that file"
        ) from None
    return _inspected(name, onnx, labels, stated, layout)


def _built_detr(name: str, config_file: Path, quantise: bool) -> bytes | None:
    with contextlib.suppress(KeyError, TypeError, AttributeError, SafetensorError):
        config = read_json(config_file)
        if config["model_type"] == "detr" and not config.get("dilation"):
            weights = load_file(fetch(name, "model.safetensors"))
            return detr(weights, config, _sample_inputs() if quantise else None)
    return None


def _sample_inputs() -> Iterator[Floats]:
    """Yields photographs that come with scikit-image, in colour, in grey and in the dark."""
    from skimage import data

    colours = data.astronaut(), data.coffee(), data.rocket(), data.stereo_motorcycle()[0]
    for rgb in (*colours, data.camera(), data.camera() // 5, 255 - data.coins()):
        small = cv2.resize(in_colour(rgb), (320, 256), interpolation=cv2.INTER_AREA)
        yield LAYOUTS["detr"].input_of(small[..., ::-1])


def _inspected(
    name: str,
    onnx: bytes,
    labels: Sequence[str] | None,
    stated: Sequence[str] | None,
    layout: str | None,
) -> DetectorModel:
    """`labels` are the user's, and `stated` are those that came with the file."""
    session = open_detector(onnx, name)
    metadata = session.get_modelmeta().custom_metadata_map
    if metadata.get("task", "detect") != "detect":
        raise InputError(f"{name} is for the task {metadata['task']:.20}; export one for detect")
    size, tried_size, outputs = _trial_run(session, name)
    if not (layout := layout or layout_name_of(outputs, tried_size)):
        shapes = ", ".join(f"{key} {list(np.shape(value))}" for key, value in outputs.items())
        raise InputError(
            f"the outputs of {name} ({shapes:.120}) are in no known layout; "
            "export a YOLO, a YOLOX or a DETR, or give --layout"
        )
    try:
        corners, scores = LAYOUTS[layout].decode(outputs, tried_size)
        fits = corners.shape == (len(scores), 4) and bool(((scores >= 0) & (scores <= 1)).all())
    except (LookupError, ValueError):
        fits = False
    if not fits:
        raise InputError(f"the outputs of {name} do not fit {layout}; give another --layout")
    count = None if LAYOUTS[layout].lists_classes else scores.shape[1]
    classes = labels or _labels_in_metadata(metadata) or stated or _coco_labels(name, count)
    if count and len(classes) != count:
        raise InputError(
            f"{name} has {count} classes, and there are {len(classes)} labels; "
            f"give --labels, with {UNUSED} for a class that is not used"
        )
    log.info("%s has the layout %s", name, layout)
    return DetectorModel(name, onnx, layout, classes, size)


def _trial_run(session: Any, name: str) -> tuple[Size | None, Size, Outputs]:
    """Returns the size that it needs, if any; and the size and outputs of a blank picture."""
    shapes = [each.shape for each in session.get_inputs() if len(each.shape) == 4]
    if len(shapes) != 1 or shapes[0][1] not in (3, "num_channels", "channels"):
        raise InputError(f"{name} does not take one picture as (1, 3, height, width); export it so")
    *_, height, width = shapes[0]
    is_fixed = isinstance(width, int) and isinstance(height, int)
    # Some files claim to take any size, but were exported for one.
    for size in [(width, height)] if is_fixed else [_OTHER_SIZE, _USUAL_SIZE]:
        try:
            outputs = run_detector(session, np.full((1, 3, size[1], size[0]), 0.5, np.float32))
        except Exception as error:  # ONNX Runtime's errors have no other base class
            problem = " ".join(str(error).split())
        else:
            return None if not is_fixed and size == _OTHER_SIZE else size, size, outputs
    raise InputError(f"{name} fails on a picture ({problem:.200}); export it with a batch of 1")


def _coco_labels(name: str, count: int | None) -> Sequence[str]:
    if not (labels := {None: COCO_80, 80: COCO_80, 91: COCO_91}.get(count)):
        raise InputError(f"{name} does not name its {count} classes; give --labels")
    log.warning("%s does not name its classes, so they are taken as COCO's; or give --labels", name)
    return labels


def _labels_in_metadata(metadata: dict[str, str]) -> list[str] | None:
    """Ultralytics stores them as the text of a Python dictionary."""
    with contextlib.suppress(KeyError, SyntaxError, TypeError, ValueError, AttributeError):
        return _in_order(ast.literal_eval(metadata["names"]))
    return None


def _labels_in_config(path: Path) -> list[str] | None:
    with contextlib.suppress(OSError, KeyError, TypeError, ValueError, AttributeError):
        return _in_order(read_json(path)["id2label"])
    return None


def _in_order(by_number: dict[Any, Any]) -> list[str]:
    names = {int(number): str(name) for number, name in by_number.items()}
    return [names.get(number, UNUSED) for number in range(min(max(names) + 1, 100_000))]
