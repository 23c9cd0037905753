"""An X-CLIP and a Whisper with one narrow layer of random weights, in Hugging Face's format."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

WIDTH = 16
_ATTENTION = [f"self_attn.{name}_proj" for name in ("q", "k", "v", "out")]


def write_xclip(folder):
    layer = "vision_model.encoder.layers.0"
    linear = [*_ATTENTION, "mlp.fc1", "mlp.fc2", "message_fc"]
    linear += ["message_attn.v_proj", "message_attn.out_proj"]
    norms = ["vision_model.pre_layernorm", "vision_model.post_layernorm"]
    norms += [f"{layer}.{name}" for name in ("message_ln", "layer_norm1", "layer_norm2")]
    shapes = {
        "vision_model.embeddings.patch_embedding.weight": (WIDTH, 3, 32, 32),
        "vision_model.embeddings.class_embedding": (WIDTH,),
        "vision_model.embeddings.position_embedding.weight": (5, WIDTH),
        "visual_projection.weight": (WIDTH, WIDTH),
        **{f"{layer}.{name}.weight": (WIDTH, WIDTH) for name in linear},
    }
    vision = {"image_size": 64, "patch_size": 32, "hidden_size": WIDTH, "layer_norm_eps": 1e-5}
    vision |= {"num_attention_heads": 2, "num_hidden_layers": 1}
    _write(Path(folder), {"model_type": "xclip", "vision_config": vision}, shapes, norms)


def write_whisper(folder):
    layer = "model.encoder.layers.0"
    shapes = {
        "model.encoder.conv1.weight": (WIDTH, 80, 3),
        "model.encoder.conv2.weight": (WIDTH, WIDTH, 3),
        "model.encoder.embed_positions.weight": (100, WIDTH),
        **{f"{layer}.{name}.weight": (WIDTH, WIDTH) for name in (*_ATTENTION, "fc1", "fc2")},
    }
    norms = [f"{layer}.self_attn_layer_norm", f"{layer}.final_layer_norm"]
    config = {"num_mel_bins": 80, "encoder_layers": 1, "encoder_attention_heads": 2}
    _write(Path(folder), {"model_type": "whisper", **config}, shapes, norms)


def _write(folder, config, shapes, norms):
    rng = np.random.default_rng(0)
    weights = {name: rng.standard_normal(shape, np.float32) / 4 for name, shape in shapes.items()}
    for name in norms:
        weights[f"{name}.weight"] = np.ones(WIDTH, np.float32)
        weights[f"{name}.bias"] = np.zeros(WIDTH, np.float32)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(weights, folder / "model.safetensors")
