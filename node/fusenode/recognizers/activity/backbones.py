"""Finds a backbone: an ONNX file, or weights in a folder or on Hugging Face."""

import logging
from pathlib import Path

from fusenode.activity.features.backbone import Backbone, Backbones
from fusenode.core.errors import InputError
from fusenode.core.files import read_json
from fusenode.recognizers.pretrained.hub import fetch

log = logging.getLogger(__name__)

DEFAULT_VIDEO, SMALLER_VIDEO = "microsoft/xclip-base-patch32", "facebook/dinov2-small"
DEFAULT_AUDIO, SMALLER_AUDIO = "openai/whisper-base", "openai/whisper-tiny"
_MAX_ONNX_BYTES = 1 << 30


def load_backbones(video: str | Path | None = None, audio: str | Path | None = None) -> Backbones:
    """Loads both networks. None is the default, and the name "none" leaves that modality out."""
    backbones = Backbones(
        _named(video) if video else _default(DEFAULT_VIDEO, SMALLER_VIDEO),
        _named(audio) if audio else _default(DEFAULT_AUDIO, SMALLER_AUDIO),
    )
    if not any(backbones):
        raise InputError("with neither backbone there is nothing to learn from; keep one")
    return backbones


def _named(name: str | Path) -> Backbone | None:
    return None if str(name).lower() == "none" else load_backbone(name)


def _default(name: str, smaller_name: str) -> Backbone:
    """A mirror may refuse a large download, and a machine may have only the smaller network."""
    try:
        return load_backbone(name)
    except InputError as error:
        smaller = load_backbone(smaller_name)
        log.warning(
            "training with %s instead, so the model will be less accurate; "
            "train it again once this is solved: %s",
            smaller_name,
            error,
        )
        return smaller


def load_backbone(name: str | Path, *, quantised: bool = True) -> Backbone:
    """`quantised` stores a transformer's matrices as integers: smaller, and faster on a CPU."""
    path = Path(name)
    if path.suffix.lower() != ".onnx":
        return Backbone(str(name), _export(str(name), quantised))
    if not path.is_file() or path.stat().st_size > _MAX_ONNX_BYTES:
        raise InputError(f"{path} is not a file of at most 1 GB; check the path")
    return Backbone(path.name, path.read_bytes())


def _export(name: str, quantised: bool) -> bytes:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from fusenode.recognizers.activity.architectures import EXPORTERS
    from fusenode.recognizers.pretrained.graph import Graph

    config_file = fetch(name, "config.json")
    try:
        config = read_json(config_file)
        export = EXPORTERS[config.get("model_type") or config["architecture"]]
        weights = load_file(fetch(name, "model.safetensors"))
        return export(Graph(weights, quantised=quantised), config)
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, SafetensorError):
        raise InputError(
            f"{name} is none of {', '.join(EXPORTERS)}; export it to ONNX and name that file"
        ) from None
