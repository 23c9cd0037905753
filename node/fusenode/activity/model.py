"""Saves and loads an activity model."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.activity.bayesian.network import Layer, VariationalNetwork
from fusenode.activity.classifier import Classifier, FusionCalibration, Head, combination
from fusenode.activity.features.backbone import Backbone, Backbones
from fusenode.activity.features.kernel_basis import KernelBasis
from fusenode.activity.features.windows import MODALITIES, Features
from fusenode.core.models import (
    Loss,
    damaged_model,
    describe_names,
    load_model,
    model_version,
    save_model,
)

KIND, _VERSION = "activity", 3
_MAX_THREADS = 4  # for one picture
_CLASSIFIER_OPTIONS = ("background", "averages_bald", "steadies_labels")
_BASIS_ARRAYS = KernelBasis._fields[1:]


@dataclass(frozen=True)
class ActivityModel:
    """A trained activity model, as `train_activity` returns it.

    It contains its backbones, so nothing is downloaded when it is used.

    Attributes:
        backbones: The pretrained video and audio networks.
        classifier: The trained classifier. `classifier.labels` lists the activities.
        thermal: Whether it was trained on a thermal camera's clips. It then reads files, and
            a node's pictures, as thermal ones.
        maps_counts: Whether a thermal camera's 16-bit counts go through a tone curve, even if
            it is not a thermal model. This is false only for models of format 2.
    """

    backbones: Backbones
    classifier: Classifier
    thermal: bool = False
    maps_counts: bool = True

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Writes the model to a folder.

        Args:
            path: The folder, which is created if necessary.
            overwrite: Allows replacing another kind of model, or one with labels that this
                lacks.

        Raises:
            InputError: Saving would lose something, and `overwrite` is false.
        """
        heads, arrays = {}, dict[str, NDArray[Any]]()
        for modality, head in self.classifier.heads.items():
            backbone = getattr(self.backbones, modality)
            heads[modality] = {
                "backbone": backbone.name,
                "parts": head.basis.parts,
                "layers": len(head.network.layers),
                "trusted": head.trusted,
            }
            arrays[f"{modality}.onnx"] = np.frombuffer(backbone.graph, np.uint8)
            arrays |= {f"{modality}.{k}": getattr(head.basis, k) for k in _BASIS_ARRAYS}
            for depth, layer in enumerate(head.network.layers):
                arrays |= {f"{modality}.{depth}.{k}": v for k, v in layer._asdict().items()}
        calibrations = {name: asdict(each) for name, each in self.classifier.calibrations.items()}
        settings = {
            "labels": self.classifier.labels,
            **{key: getattr(self.classifier, key) for key in _CLASSIFIER_OPTIONS},
            "thermal": self.thermal,
            "maps_counts": self.maps_counts,
            "heads": heads,
            "calibrations": calibrations,
        }
        loss = loss_of_labels(self.classifier.labels)
        save_model(path, KIND, _VERSION, settings, arrays, loss, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | Path) -> "ActivityModel":
        """Reads a model from a folder.

        The backbones use as many threads as OpenCV does, up to four.

        Args:
            path: A folder written by `save` or by `fusenode train activity`.

        Raises:
            InputError: The folder holds no usable activity model, or ONNX Runtime is missing.
        """
        is_version_2 = model_version(path) == 2
        settings, arrays = load_model(path, KIND, 2 if is_version_2 else _VERSION)
        try:
            settings = _from_version_2(settings) if is_version_2 else settings
            options = {key: settings[key] for key in _CLASSIFIER_OPTIONS}
            thermal, maps_counts = bool(settings["thermal"]), bool(settings["maps_counts"])
            heads = {m: _head(m, each, arrays) for m, each in settings["heads"].items()}
            calibrations = {
                name: FusionCalibration(**{key: float(value) for key, value in each.items()})
                for name, each in settings["calibrations"].items()
            }
            labels = [str(label) for label in settings["labels"]]
            classes = {head.network.layers[-1].mean.shape[1] for head in heads.values()}
            if classes != {len(labels)} or calibrations.keys() != {*heads, combination(heads)}:
                raise ValueError("the settings do not fit the arrays")
            graphs = {
                m: (settings["heads"][m]["backbone"], arrays[f"{m}.onnx"].tobytes()) for m in heads
            }
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            raise damaged_model(path) from None
        threads = min(cv2.getNumThreads(), _MAX_THREADS)
        backbones = Backbones(
            *(Backbone(*graphs[m], threads) if m in graphs else None for m in MODALITIES)
        )
        return cls(
            backbones, Classifier(labels, heads, calibrations, **options), thermal, maps_counts
        )


def loss_of_labels(kept: Iterable[str]) -> Loss:
    """Returns a check that names the stored labels that a model of `kept` would lose."""
    labels = set(kept)
    return lambda stored: describe_names("label", set(stored["labels"]) - labels)


def _from_version_2(settings: dict[str, Any]) -> dict[str, Any]:
    """Adds the settings that were constants in version 2, so that the results stay the same."""
    heads, calibrations = {}, {}
    for name, each in settings["calibrations"].items():
        calibrations[name] = each | {"softness": 1e-12}
    for name, each in settings["heads"].items():
        heads[name] = each | {"parts": ["embedding", "trend", "dynamics"]}
        calibrations[name] |= {"min_weight": each["share"] / 2, "max_weight": each["share"]}
    off = dict.fromkeys(("averages_bald", "steadies_labels", "thermal", "maps_counts"), False)
    return settings | off | {"background": None, "heads": heads, "calibrations": calibrations}


def _head(modality: str, settings: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Head:
    if not set(settings["parts"]) <= set(Features._fields):
        raise ValueError("unknown features")
    layers = [
        Layer(*(arrays[f"{modality}.{depth}.{name}"] for name in Layer._fields))
        for depth in range(settings["layers"])
    ]
    return Head(
        modality,
        list(settings["trusted"]),
        KernelBasis(settings["parts"], *(arrays[f"{modality}.{name}"] for name in _BASIS_ARRAYS)),
        VariationalNetwork(layers),
    )
