"""Writes DETR (Carion et al., 2020) as an ONNX graph that takes pictures of any size."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from onnx import numpy_helper

from fusenode.core.arrays import Floats
from fusenode.recognizers.pretrained.graph import INPUT, Graph, Shape, Weights
from fusenode.recognizers.pretrained.quantising import add_quantised
from fusenode.recognizers.pretrained.resnet import resnet_stages

Config = Mapping[str, Any]

_EPSILON = 1e-5
_TEMPERATURE = 10_000  # of the sine positions
_PICTURE: dict[str, tuple[type, Shape]] = {INPUT: (np.float32, [1, 3, "height", "width"])}


def detr(weights: Weights, config: Config, samples: Iterable[Floats] | None = None) -> bytes:
    """Returns a graph from a normalised RGB picture to each query's `logits` and `pred_boxes`.

    Given `samples` of such pictures, the backbone and the feed-forward layers use 8-bit integers.
    Attention and the heads keep their floats, as integers there lose a quarter of the people.
    """
    graph = Graph(weights)
    if samples is None:
        features = _backbone(graph)
    else:
        exact = Graph(weights)
        features = add_quantised(
            graph, exact.serialise(_PICTURE, {_backbone(exact): None}), samples
        )
    x = _transformer(graph, features, config, quantised=samples is not None)
    logits = graph.named(graph.linear(x, "class_labels_classifier"), "logits")
    for n, activation in enumerate(("Relu", "Relu", "Sigmoid")):
        x = graph.op(activation, graph.linear(x, f"bbox_predictor.layers.{n}"))
    return graph.serialise(_PICTURE, dict.fromkeys([logits, graph.named(x, "pred_boxes")]))


def _backbone(graph: Graph) -> str:
    x = resnet_stages(graph, INPUT, prefix="model.backbone.conv_encoder.model.")[-1]
    return graph.convolution(x, "model.input_projection")


def _transformer(graph: Graph, features: str, config: Config, *, quantised: bool) -> str:
    width = config["d_model"]
    positions = _as_tokens(graph, _sine_positions(graph, features, width), width)
    memory = _as_tokens(graph, features, width)
    for layer in (f"model.encoder.layers.{n}" for n in range(config["encoder_layers"])):
        placed, heads = graph.op("Add", memory, positions), config["encoder_attention_heads"]
        memory = _attention(graph, memory, placed, placed, memory, f"{layer}.self_attn", heads)
        memory = _feed_forward(graph, memory, layer, quantised)

    keys = graph.op("Add", memory, positions)
    queries = graph.weights["model.query_position_embeddings.weight"][None]
    x = graph.op("Identity", np.zeros_like(queries))
    for layer in (f"model.decoder.layers.{n}" for n in range(config["decoder_layers"])):
        placed, heads = graph.op("Add", x, queries), config["decoder_attention_heads"]
        x = _attention(graph, x, placed, placed, x, f"{layer}.self_attn", heads)
        placed = graph.op("Add", x, queries)
        x = _attention(graph, x, placed, keys, memory, f"{layer}.encoder_attn", heads)
        x = _feed_forward(graph, x, layer, quantised)
    return graph.layer_norm(x, "model.decoder.layernorm", _EPSILON)


def _as_tokens(graph: Graph, planes: str, width: int) -> str:
    return graph.op("Transpose", graph.op("Reshape", planes, [1, width, -1]), perm=[0, 2, 1])


def _sine_positions(graph: Graph, features: str, width: int) -> str:
    """Codes each cell's row and column, as fractions of a turn, in alternate sines and cosines."""
    shape = graph.op("Concat", [1, 1], graph.op("Shape", features, start=2), axis=0)
    ones = graph.op("ConstantOfShape", shape, value=numpy_helper.from_array(np.ones(1, "f4")))
    steps = np.arange(width // 2).reshape(-1, 1, 1)
    frequencies = 2 * np.pi / _TEMPERATURE ** (steps // 2 * 4 / width)
    codes = []
    for axis in (2, 3):
        share = graph.op("Div", graph.op("CumSum", ones, axis), graph.op("ReduceSum", ones, [axis]))
        phases = graph.op("Add", graph.op("Mul", share, frequencies), steps % 2 * np.pi / 2)
        codes.append(graph.op("Sin", phases))
    return graph.op("Concat", *codes, axis=1)


def _attention(
    graph: Graph, x: str, queries: str, keys: str, values: str, name: str, heads: int
) -> str:
    query = graph.heads(queries, f"{name}.q_proj", heads)
    key = graph.op("Transpose", graph.heads(keys, f"{name}.k_proj", heads), perm=[0, 1, 3, 2])
    value = graph.heads(values, f"{name}.v_proj", heads)
    y = graph.attend(query, key, value, f"{name}.out_proj", heads)
    return graph.layer_norm(graph.op("Add", x, y), f"{name}_layer_norm", _EPSILON)


def _feed_forward(graph: Graph, x: str, layer: str, quantised: bool) -> str:
    y = graph.op("Relu", graph.linear(x, f"{layer}.fc1", quantised=quantised))
    y = graph.linear(y, f"{layer}.fc2", quantised=quantised)
    return graph.layer_norm(graph.op("Add", x, y), f"{layer}.final_layer_norm", _EPSILON)
