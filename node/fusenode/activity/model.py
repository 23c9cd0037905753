"""A trained model with its backbones inside, so that using it needs no network."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.activity.bayesian.network import Layer, Network
from fusenode.activity.classifier import Calibration, Classifier, Head, combination
from fusenode.activity.features.backbone import Backbone, Backbones
from fusenode.activity.features.basis import Basis
from fusenode.activity.features.evidence import MODALITIES
from fusenode.core.models import Loss, damaged_model, listed, load_model, save_model

KIND, _VERSION = "activity", 2
_MAX_THREADS = 4  # for one picture


@dataclass(frozen=True)
class ActivityModel:
    backbones: Backbones
    classifier: Classifier

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Only with `overwrite` does it replace another kind of model, or drop a label."""
        heads, arrays = {}, dict[str, NDArray[Any]]()
        for modality, head in self.classifier.heads.items():
            backbone = getattr(self.backbones, modality)
            heads[modality] = {
                "backbone": backbone.name,
                "method": head.network.method,
                "layers": len(head.network.layers),
                "trusted": head.trusted,
                "share": head.share,
            }
            arrays[f"{modality}.onnx"] = np.frombuffer(backbone.graph, np.uint8)
            arrays |= {f"{modality}.{k}": v for k, v in head.basis._asdict().items()}
            for depth, layer in enumerate(head.network.layers):
                arrays |= {f"{modality}.{depth}.{k}": v for k, v in layer._asdict().items()}
        calibrations = {name: asdict(each) for name, each in self.classifier.calibrations.items()}
        settings = {"labels": self.classifier.labels, "heads": heads, "calibrations": calibrations}
        loss = loss_of_labels(self.classifier.labels)
        save_model(path, KIND, _VERSION, settings, arrays, loss, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | Path) -> "ActivityModel":
        """The backbones get the threads that OpenCV may use: in a node's worker, one."""
        settings, arrays = load_model(path, KIND, _VERSION)
        try:
            heads = {m: _head(m, each, arrays) for m, each in settings["heads"].items()}
            calibrations = {
                name: Calibration(float(each["sharpness"]), float(each["known_up_to"]))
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
        return cls(backbones, Classifier(labels, heads, calibrations))


def loss_of_labels(kept: Iterable[str]) -> Loss:
    labels = set(kept)
    return lambda stored: listed("label", set(stored["labels"]) - labels)


def _head(modality: str, settings: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Head:
    layers = [
        Layer(*(arrays[f"{modality}.{depth}.{name}"] for name in Layer._fields))
        for depth in range(settings["layers"])
    ]
    return Head(
        modality,
        list(settings["trusted"]),
        Basis(*(arrays[f"{modality}.{name}"] for name in Basis._fields)),
        Network(layers, settings["method"]),
        float(settings["share"]),
    )
