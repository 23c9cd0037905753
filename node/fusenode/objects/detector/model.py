"""A pretrained detector as it is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from fusenode.core.models import damaged_model, load_model, save_model
from fusenode.imaging.calibration import Size
from fusenode.objects.detector.labels import UNUSED
from fusenode.objects.detector.layouts import LAYOUTS

_KIND, _VERSION = "objects", 1000  # apart from the versions of taught models


@dataclass(frozen=True)
class DetectorModel:
    """A detector's ONNX file, with all that is needed to run it.

    Attributes:
        name: Where it came from: a name on Hugging Face, or a file's name.
        onnx: The file's contents.
        layout: A key of `LAYOUTS`.
        classes: The label of each class that the network scores, or `UNUSED`.
        size: The (width, height) of its input, or None if it takes any multiples of 32.
    """

    name: str
    onnx: bytes = field(repr=False)
    layout: str
    classes: Sequence[str]
    size: Size | None = None

    @property
    def labels(self) -> list[str]:
        """What it can find."""
        return [label for label in dict.fromkeys(self.classes) if label != UNUSED]

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Raises InputError if a taught model is there, unless `overwrite` is given."""
        detector = {"name": self.name, "layout": self.layout, "size": self.size}
        settings = {"detector": detector | {"classes": list(self.classes)}, "labels": self.labels}
        arrays = {"onnx": np.frombuffer(self.onnx, np.uint8)}
        save_model(path, _KIND, _VERSION, settings, arrays, loss_of_taught, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Raises InputError if the folder does not hold an undamaged detector."""
        settings, arrays = load_model(path, _KIND, _VERSION)
        try:
            stored = settings["detector"]
            size = stored["size"] and (int(stored["size"][0]), int(stored["size"][1]))
            classes = list(map(str, stored["classes"]))
            if stored["layout"] in LAYOUTS and classes:
                return cls(
                    stored["name"], arrays["onnx"].tobytes(), stored["layout"], classes, size
                )
        except (LookupError, TypeError, ValueError):
            pass
        raise damaged_model(path)


def loss_of_taught(stored: Mapping[str, Any]) -> str:
    """Another detector can be fetched again, but taught objects cannot."""
    return "" if "detector" in stored else "taught objects"
