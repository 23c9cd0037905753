"""`fusenode train objects --pretrained`."""

import logging
import os
import textwrap
from pathlib import Path

from fusenode.core.errors import InputError
from fusenode.core.files import read_text
from fusenode.core.models import check_destination
from fusenode.neural.session import accelerators
from fusenode.objects.detector.model import loss_of_taught
from fusenode.recognizers.pretrained.detectors import DEFAULT_DETECTOR, make_detector

log = logging.getLogger(__name__)


def save_detector(
    output: Path, name: str | None, labels: str | None, layout: str | None, *, overwrite: bool
) -> None:
    """The arguments are the command's options. Raises InputError if one cannot be used."""
    check_destination(output, "objects", loss_of_taught, overwrite=overwrite)
    if found := accelerators():  # they run floats faster than integers, or run only floats
        log.info("making the model for %s; one that is made without it suits a CPU", found[0])
    classes = _labels_in(labels) if labels else None
    model = make_detector(name or DEFAULT_DETECTOR, classes, layout, quantise=not found)
    model.save(output, overwrite=overwrite)
    known = textwrap.shorten(", ".join(model.labels), 70, placeholder=" ...")
    log.info("the model knows %d labels: %s", len(model.labels), known)


def _labels_in(text: str) -> list[str]:
    """Takes names with commas between them, or the path of a file with one name a line."""
    if os.path.isfile(text):  # noqa: PTH113 (Path raises for a text that is too long for a name)
        names = read_text(Path(text)).strip().splitlines()
    elif Path(text).suffix in (".txt", ".names"):
        raise InputError(f"{text} does not exist; name a file with one label a line")
    else:
        names = text.split(",")
    if not all(labels := [name.strip() for name in names]) or not labels:
        raise InputError("a label is empty; give each class a name")
    return labels
