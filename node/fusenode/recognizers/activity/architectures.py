"""Builds ONNX graphs for the supported pretrained networks. Each outputs one embedding."""

from collections.abc import Callable, Mapping
from itertools import count, takewhile
from typing import Any

import cv2
import numpy as np

from fusenode.recognizers.pretrained.graph import INPUT, Graph
from fusenode.recognizers.pretrained.whisper import encoder_layers

Config = Mapping[str, Any]


def dinov2(graph: Graph, config: Config, height: int = 168, width: int = 224) -> bytes:
    """The embedding is the class token."""
    patch, epsilon, weights = config["patch_size"], config["layer_norm_eps"], graph.weights
    positions = weights["embeddings.position_embeddings"][0]
    side, grid = round((len(positions) - 1) ** 0.5), (width // patch, height // patch)
    planes = positions[1:].T.reshape(-1, side, side)
    resized = np.array([cv2.resize(p, grid, interpolation=cv2.INTER_CUBIC).ravel() for p in planes])

    x = graph.convolution(INPUT, "embeddings.patch_embeddings.projection", patch, padded=False)
    x = graph.op("Transpose", graph.op("Reshape", x, [1, len(planes), -1]), perm=[0, 2, 1])
    x = graph.op("Concat", weights["embeddings.cls_token"], x, axis=1)
    x = graph.op("Add", x, np.vstack([positions[:1], resized.T]))
    projections = ("attention.query", "attention.key", "attention.value", "output.dense")
    for layer in (f"encoder.layer.{n}" for n in range(config["num_hidden_layers"])):
        y = graph.layer_norm(x, f"{layer}.norm1", epsilon)
        names = [f"{layer}.attention.{name}" for name in projections]
        y = graph.attention(y, names, config["num_attention_heads"])
        x = graph.op("Add", x, graph.op("Mul", y, weights[f"{layer}.layer_scale1.lambda1"]))
        y = graph.linear(graph.layer_norm(x, f"{layer}.norm2", epsilon), f"{layer}.mlp.fc1")
        y = graph.linear(graph.gelu(y), f"{layer}.mlp.fc2")
        x = graph.op("Add", x, graph.op("Mul", y, weights[f"{layer}.layer_scale2.lambda1"]))
    token = graph.op("Gather", graph.layer_norm(x, "layernorm", epsilon), 0, axis=1)
    return graph.finish([1, 3, height, width], token)


def whisper(graph: Graph, config: Config, frames: int = 50) -> bytes:
    """The embedding joins every encoder layer's mean over time.

    The early layers are included because they keep more about sounds other than speech.
    """
    positions = graph.weights["model.encoder.embed_positions.weight"][: frames // 2]
    layers = encoder_layers(graph, config, positions)
    means = [graph.op("ReduceMean", x, axes=[1], keepdims=0) for x in layers]
    return graph.finish([1, config["num_mel_bins"], frames], graph.op("Concat", *means, axis=1))


# For each stage: its first block's stride, and its activation.
_MOBILENET_STAGES = {
    "mobilenetv3_small_100": [(2, "Relu")] * 2 + [(s, "HardSwish") for s in (2, 1, 2)],
    "mobilenetv3_large_100": [(s, "Relu") for s in (1, 2, 2)]
    + [(s, "HardSwish") for s in (2, 1, 2)],
}


def mobilenet_v3(graph: Graph, config: Config, height: int = 192, width: int = 256) -> bytes:
    """The embedding is the input of timm's classification layer."""
    stages = _MOBILENET_STAGES[config["architecture"]]
    x = graph.op("HardSwish", graph.batch_norm(graph.convolution(INPUT, "conv_stem", 2), "bn1"))
    for stage, (stride, activation) in enumerate(stages):
        names = (f"blocks.{stage}.{n}" for n in count())
        for n, block in enumerate(takewhile(lambda b: f"{b}.bn1.bias" in graph.weights, names)):
            x = _inverted_residual(graph, x, block, 1 if n else stride, activation)
    last = f"blocks.{len(stages)}.0"
    x = graph.op("HardSwish", graph.batch_norm(graph.convolution(x, f"{last}.conv"), f"{last}.bn1"))
    x = graph.op("HardSwish", graph.convolution(graph.op("GlobalAveragePool", x), "conv_head"))
    return graph.finish([1, 3, height, width], graph.op("Flatten", x))


def _inverted_residual(graph: Graph, x: str, block: str, stride: int, activation: str) -> str:
    expands = f"{block}.conv_pwl.weight" in graph.weights
    layers = ["conv_pw", "conv_dw", "conv_pwl"] if expands else ["conv_dw", "conv_pw"]
    y = x
    for number, layer in enumerate(layers, 1):
        y = graph.convolution(y, f"{block}.{layer}", stride if layer == "conv_dw" else 1)
        y = graph.batch_norm(y, f"{block}.bn{number}")
        if number < len(layers):
            y = graph.op(activation, y)
        if layer == "conv_dw" and f"{block}.se.conv_reduce.weight" in graph.weights:
            gate = graph.convolution(graph.op("GlobalAveragePool", y), f"{block}.se.conv_reduce")
            gate = graph.convolution(graph.op("Relu", gate), f"{block}.se.conv_expand")
            y = graph.op("Mul", y, graph.op("HardSigmoid", gate, alpha=1 / 6))
    inputs = graph.weights[f"{block}.conv_pw.weight"].shape[1]
    outputs = len(graph.weights[f"{block}.{layers[-1]}.weight"])
    return graph.op("Add", x, y) if stride == 1 and inputs == outputs else y


EXPORTERS: dict[str, Callable[[Graph, Config], bytes]] = {
    "dinov2": dinov2,
    "whisper": whisper,
    **dict.fromkeys(_MOBILENET_STAGES, mobilenet_v3),
}
