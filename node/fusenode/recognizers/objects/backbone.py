"""Exports the pretrained network whose features are the patches' appearance."""

from pathlib import Path

import numpy as np
from onnx import TensorProto
from safetensors import SafetensorError
from safetensors.numpy import load_file

from fusenode.core.errors import InputError
from fusenode.objects.patches.backbone import Backbone
from fusenode.recognizers.pretrained.graph import INPUT, Graph
from fusenode.recognizers.pretrained.hub import fetch
from fusenode.recognizers.pretrained.mobilenet import MOBILENET_STAGES, mobilenet_stages

_ARCHITECTURE = "mobilenetv3_large_100"
# The last stage sees so far around a patch that it learns the seams of the composed scenes.
_STAGES = MOBILENET_STAGES[_ARCHITECTURE][:-1]
_RGB_MEAN, _RGB_DEVIATION = np.reshape([123.7, 116.3, 103.5, 58.4, 57.1, 57.4], (2, 3, 1, 1))
_DARK_LEVEL = 12.0  # is added before the logarithm, so that noise in shadows is no colour


def load_backbone(name: str | Path) -> Backbone:
    """Takes a name on Hugging Face or a folder. Raises InputError if it cannot be had or used."""
    weights = fetch(str(name), "model.safetensors")
    try:
        backbone = Backbone(_exported(Graph(load_file(weights))))
        backbone.describe(np.zeros((32, 32), np.uint8))
    except (InputError, KeyError, SafetensorError, TypeError, ValueError):
        raise InputError(f"{name} is not timm's {_ARCHITECTURE}; name such a model") from None
    return backbone


def _exported(graph: Graph) -> bytes:
    """Joins each patch's own colour and the outputs of four stages, all at a stride of 8."""
    bgr = graph.op("Cast", graph.op("Transpose", INPUT, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
    colour = graph.op("AveragePool", bgr, kernel_shape=[4, 4], strides=[8, 8], pads=[2, 2, 0, 0])
    rgb = graph.op("Gather", bgr, [2, 1, 0], axis=1)
    normalised = graph.op("Div", graph.op("Sub", rgb, _RGB_MEAN), _RGB_DEVIATION)
    _, fine, middle, *coarse = mobilenet_stages(graph, normalised, _STAGES)
    doubled = {"mode": "linear", "coordinate_transformation_mode": "asymmetric"}
    features = graph.op(
        "Concat",
        graph.op("Log", graph.op("Add", colour, _DARK_LEVEL)),
        graph.op("AveragePool", fine, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
        middle,
        *(graph.op("Resize", x, np.zeros(0), [1.0, 1.0, 2.0, 2.0], **doubled) for x in coarse),
        axis=1,
    )
    output = graph.op("Transpose", features, perm=[0, 2, 3, 1])
    return graph.serialise({INPUT: (np.uint8, [1, None, None, 3])}, {output: None})
