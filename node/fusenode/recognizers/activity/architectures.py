"""Builds ONNX graphs for the supported pretrained networks. Each outputs one embedding."""

from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np

from fusenode.recognizers.pretrained.graph import INPUT, Graph
from fusenode.recognizers.pretrained.mobilenet import MOBILENET_STAGES, mobilenet_stages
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


def xclip(graph: Graph, config: Config) -> bytes:
    """The embedding is the projected class token of X-CLIP's picture encoder.

    X-CLIP passes messages among the frames of a clip. Here the clip is a single frame, so that a
    stream embeds each picture only once. Attention over one message returns that message's value.
    """
    vision, weights = config["vision_config"], graph.weights
    side, epsilon, heads = (
        vision[key] for key in ("image_size", "layer_norm_eps", "num_attention_heads")
    )
    embeddings = "vision_model.embeddings"
    x = graph.convolution(
        INPUT, f"{embeddings}.patch_embedding", vision["patch_size"], padded=False
    )
    x = graph.op("Reshape", x, [1, vision["hidden_size"], -1])
    x = graph.op("Transpose", x, perm=[0, 2, 1])
    x = graph.op("Concat", weights[f"{embeddings}.class_embedding"][None, None], x, axis=1)
    x = graph.op("Add", x, weights[f"{embeddings}.position_embedding.weight"])
    x = graph.layer_norm(x, "vision_model.pre_layernorm", epsilon)
    for layer in (f"vision_model.encoder.layers.{n}" for n in range(vision["num_hidden_layers"])):
        message = graph.linear(graph.op("Gather", x, [0], axis=1), f"{layer}.message_fc")
        y = graph.layer_norm(message, f"{layer}.message_ln", epsilon)
        y = graph.linear(y, f"{layer}.message_attn.v_proj")
        message = graph.op("Add", message, graph.linear(y, f"{layer}.message_attn.out_proj"))
        y = graph.op("Concat", x, message, axis=1)
        y = graph.layer_norm(y, f"{layer}.layer_norm1", epsilon)
        names = [f"{layer}.self_attn.{name}_proj" for name in ("q", "k", "v", "out")]
        x = graph.op("Add", x, graph.op("Slice", graph.attention(y, names, heads), [0], [-1], [1]))
        y = graph.linear(graph.layer_norm(x, f"{layer}.layer_norm2", epsilon), f"{layer}.mlp.fc1")
        y = graph.op("Mul", y, graph.op("Sigmoid", graph.op("Mul", y, 1.702)))  # "quick GELU"
        x = graph.op("Add", x, graph.linear(y, f"{layer}.mlp.fc2"))
    token = graph.op("Gather", x, 0, axis=1)
    token = graph.layer_norm(token, "vision_model.post_layernorm", epsilon)
    return graph.finish([1, 3, side, side], graph.linear(token, "visual_projection"))


def whisper(graph: Graph, config: Config, frames: int = 200) -> bytes:
    """The embedding joins every encoder layer's mean over time.

    The early layers are included because they keep more about sounds other than speech. The
    input is 2 s long, because half a second gives clearly worse embeddings.
    """
    positions = graph.weights["model.encoder.embed_positions.weight"][: frames // 2]
    layers = encoder_layers(graph, config, positions)
    means = [graph.op("ReduceMean", x, axes=[1], keepdims=0) for x in layers]
    return graph.finish([1, config["num_mel_bins"], frames], graph.op("Concat", *means, axis=1))


def mobilenet_v3(graph: Graph, config: Config, height: int = 192, width: int = 256) -> bytes:
    """The embedding is the input of timm's classification layer."""
    stages = MOBILENET_STAGES[config["architecture"]]
    x = mobilenet_stages(graph, INPUT, stages)[-1]
    last = f"blocks.{len(stages)}.0"
    x = graph.op("HardSwish", graph.batch_norm(graph.convolution(x, f"{last}.conv"), f"{last}.bn1"))
    x = graph.op("HardSwish", graph.convolution(graph.op("GlobalAveragePool", x), "conv_head"))
    return graph.finish([1, 3, height, width], graph.op("Flatten", x))


EXPORTERS: dict[str, Callable[[Graph, Config], bytes]] = {
    "dinov2": dinov2,
    "xclip": xclip,
    "whisper": whisper,
    **dict.fromkeys(MOBILENET_STAGES, mobilenet_v3),
}
