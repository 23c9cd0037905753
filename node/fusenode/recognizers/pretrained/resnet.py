"""Writes a ResNet as ONNX layers, from weights with timm's or torchvision's names."""

from itertools import count, takewhile

import numpy as np

from fusenode.recognizers.pretrained.graph import Graph

_EPSILON = 1e-5  # of the batch normalisations


def resnet_stages(graph: Graph, x: str, stages: int = 4, prefix: str = "") -> list[str]:
    """Adds the stem and the first `stages` stages, and returns the output of each stage.

    `x` is a normalised RGB picture of any size, as (batch, 3, height, width). The outputs have
    strides of 4, 8, 16 and 32 pixels. The weights' names start with `prefix`, and tell whether the
    blocks are basic ones or bottlenecks.
    """
    x = graph.op("Relu", _normalised_convolution(graph, x, f"{prefix}conv1", f"{prefix}bn1", 2))
    x = graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    outputs = []
    for stage in range(1, stages + 1):
        names = (f"{prefix}layer{stage}.{n}" for n in count())
        for n, block in enumerate(takewhile(lambda b: f"{b}.bn1.bias" in graph.weights, names)):
            x = _residual_block(graph, x, block, stride=2 if stage > 1 and n == 0 else 1)
        outputs.append(x)
    return outputs


def _residual_block(graph: Graph, x: str, block: str, stride: int) -> str:
    is_bottleneck = f"{block}.conv3.weight" in graph.weights
    strides = (1, stride, 1) if is_bottleneck else (stride, 1)
    y = x
    for n, own_stride in enumerate(strides, 1):
        y = _normalised_convolution(graph, y, f"{block}.conv{n}", f"{block}.bn{n}", own_stride)
        y = graph.op("Relu", y) if n < len(strides) else y
    if f"{block}.downsample.0.weight" in graph.weights:
        shortcut = f"{block}.downsample"
        x = _normalised_convolution(graph, x, f"{shortcut}.0", f"{shortcut}.1", stride)
    return graph.op("Relu", graph.op("Add", x, y))


def _normalised_convolution(graph: Graph, x: str, name: str, norm: str, stride: int) -> str:
    """Adds a convolution, with the batch normalisation after it folded into its weights."""
    weights = graph.weights
    gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + _EPSILON)
    kernel = weights[f"{name}.weight"] * gain[:, None, None, None]
    bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
    return graph.op("Conv", x, kernel, bias, strides=[stride] * 2, pads=[kernel.shape[2] // 2] * 4)
