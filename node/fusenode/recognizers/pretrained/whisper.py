"""Writes OpenAI's Whisper as ONNX graphs. `speech.second_pass.whisper` runs them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto

from fusenode.recognizers.pretrained.graph import INPUT, Graph, Shape

Config = Mapping[str, Any]

_EPSILON = 1e-5


def encoder_layers(graph: Graph, config: Config, positions: Any) -> list[str]:
    """Adds the encoder of the spectrogram `INPUT`, and returns each layer's output."""
    x = graph.gelu(graph.convolution(INPUT, "model.encoder.conv1"))
    x = graph.gelu(graph.convolution(x, "model.encoder.conv2", stride=2))
    x = graph.op("Add", graph.op("Transpose", x, perm=[0, 2, 1]), positions)
    outputs = []
    for layer in (f"model.encoder.layers.{n}" for n in range(config["encoder_layers"])):
        y = graph.layer_norm(x, f"{layer}.self_attn_layer_norm", _EPSILON)
        names = [f"{layer}.self_attn.{name}_proj" for name in ("q", "k", "v", "out")]
        x = graph.op("Add", x, graph.attention(y, names, config["encoder_attention_heads"]))
        outputs.append(x := _feed_forward(graph, x, layer))
    return outputs


def encoder(graph: Graph, config: Config) -> bytes:
    """Encodes a spectrogram of any length, and appends `padding`, which is already encoded.

    The outputs are that sequence, and then its keys and values for each layer of the decoder.
    """
    positions = graph.op("Gather", graph.weights["model.encoder.embed_positions.weight"], "places")
    x = encoder_layers(graph, config, positions)[-1]
    x = graph.layer_norm(x, "model.encoder.layer_norm", _EPSILON)
    outputs = [x := graph.op("Concat", x, "padding", axis=1)]
    for n in range(config["decoder_layers"]):
        name = f"model.decoder.layers.{n}.encoder_attn"
        outputs += _keys_and_values(graph, x, name, config["decoder_attention_heads"])
    inputs: dict[str, tuple[type, Shape]] = {
        INPUT: (np.float32, [1, config["num_mel_bins"], None]),
        "places": (np.int64, [None]),
        "padding": (np.float32, [1, None, config["d_model"]]),
    }
    return graph.serialise(inputs, dict.fromkeys(outputs))


def decoder(graph: Graph, config: Config) -> bytes:
    """Decodes new `tokens` at `places`. `mask` says which past and new tokens each one follows.

    The outputs are the logits after the tokens `wanted`, and each layer's keys and values so far.
    """
    heads = config["decoder_attention_heads"]
    size = config["d_model"] // heads
    inputs: dict[str, tuple[type, Shape]] = {
        **dict.fromkeys(("tokens", "places", "wanted"), (np.int64, [None])),
        "mask": (np.float32, [None, None]),
        "sound_bias": (np.float32, [None]),
    }
    # One stored table serves as the embedding and as the output layer.
    table, steps = graph.quantise(graph.weights["model.decoder.embed_tokens.weight"].T)
    x = graph.op("Cast", graph.op("Gather", table, "tokens", axis=1), to=TensorProto.FLOAT)
    x = graph.op("Transpose", graph.op("Mul", x, graph.op("Gather", steps, "tokens")))
    positions = graph.op("Gather", graph.weights["model.decoder.embed_positions.weight"], "places")
    x = graph.op("Unsqueeze", graph.op("Add", x, positions), [0])
    cache = []
    for n in range(config["decoder_layers"]):
        for source in ("past", "sound"):
            inputs[f"{source}_{2 * n}"] = np.float32, [1, heads, size, None]
            inputs[f"{source}_{2 * n + 1}"] = np.float32, [1, heads, None, size]
        layer = f"model.decoder.layers.{n}"
        name = f"{layer}.self_attn"
        y = graph.layer_norm(x, f"{name}_layer_norm", _EPSILON)
        keys, values = _keys_and_values(graph, y, name, heads)
        cache.append(keys := graph.op("Concat", f"past_{2 * n}", keys, axis=3))
        cache.append(values := graph.op("Concat", f"past_{2 * n + 1}", values, axis=2))
        y = graph.heads(y, f"{name}.q_proj", heads)
        x = graph.op("Add", x, graph.attend(y, keys, values, f"{name}.out_proj", heads, "mask"))

        name, keys, values = f"{layer}.encoder_attn", f"sound_{2 * n}", f"sound_{2 * n + 1}"
        y = graph.layer_norm(x, f"{name}_layer_norm", _EPSILON)
        y = graph.heads(y, f"{name}.q_proj", heads)
        y = graph.attend(y, keys, values, f"{name}.out_proj", heads, "sound_bias")
        x = _feed_forward(graph, graph.op("Add", x, y), layer)
    x = graph.layer_norm(
        graph.op("Gather", x, "wanted", axis=1), "model.decoder.layer_norm", _EPSILON
    )
    logits = graph.quantised_product(x, table, steps)
    return graph.serialise(inputs, dict.fromkeys([logits, *cache]))


def _keys_and_values(graph: Graph, x: str, name: str, heads: int) -> list[str]:
    keys = graph.op("Transpose", graph.heads(x, f"{name}.k_proj", heads), perm=[0, 1, 3, 2])
    return [keys, graph.heads(x, f"{name}.v_proj", heads)]


def _feed_forward(graph: Graph, x: str, layer: str) -> str:
    y = graph.linear(graph.layer_norm(x, f"{layer}.final_layer_norm", _EPSILON), f"{layer}.fc1")
    return graph.op("Add", x, graph.linear(graph.gelu(y), f"{layer}.fc2"))
