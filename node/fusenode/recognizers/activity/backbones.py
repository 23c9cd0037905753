"""Finds a backbone: an ONNX file, or weights in a folder or on Hugging Face."""

import logging
from pathlib import Path

from fusenode.activity.features.backbone import Backbone, Backbones
from fusenode.core.errors import InputError
from fusenode.core.extras import require
from fusenode.core.files import read_json

log = logging.getLogger(__name__)

DEFAULT_VIDEO = "facebook/dinov2-small"
DEFAULT_AUDIO = "openai/whisper-tiny"
_MAX_ONNX_BYTES = 1 << 30


def load_backbones(
    video: str | Path = DEFAULT_VIDEO, audio: str | Path = DEFAULT_AUDIO
) -> Backbones:
    """Loads both networks. The name "none" leaves that modality out."""
    backbones = Backbones(
        *(None if str(name).lower() == "none" else load_backbone(name) for name in (video, audio))
    )
    if not any(backbones):
        raise InputError("with neither backbone there is nothing to learn from; keep one")
    return backbones


def load_backbone(name: str | Path, *, quantised: bool = True) -> Backbone:
    """`quantised` stores a transformer's matrices as integers: smaller, and faster on a CPU."""
    path = Path(name)
    if path.suffix.lower() != ".onnx":
        return Backbone(str(name), _export(str(name), quantised))
    if not path.is_file() or path.stat().st_size > _MAX_ONNX_BYTES:
        raise InputError(f"{path} is not a file of at most 1 GB; check the path")
    return Backbone(path.name, path.read_bytes())


def _export(name: str, quantised: bool) -> bytes:
    require("activity", "onnx", "safetensors", "huggingface_hub")
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from fusenode.recognizers.activity.architectures import EXPORTERS
    from fusenode.recognizers.activity.graph import Graph

    config_file = _fetch(name, "config.json")
    try:
        config = read_json(config_file)
        export = EXPORTERS[config.get("model_type") or config["architecture"]]
        weights = load_file(_fetch(name, "model.safetensors"))
        return export(Graph(weights, quantised=quantised), config)
    except InputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError, SafetensorError):
        raise InputError(
            f"{name} is none of {', '.join(EXPORTERS)}; export it to ONNX and name that file"
        ) from None


def _fetch(name: str, file: str) -> Path:
    if Path(name).is_dir():
        if not (path := Path(name, file)).is_file():
            raise InputError(f"{name} has no {file}; name a copy of a Hugging Face model")
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(name, file), str):
            return Path(cached)
        log.info("downloading %s of %s", file, name)
        return Path(hf_hub_download(name, file))
    except Exception as error:  # the client also raises its HTTP library's errors
        raise InputError(
            f"cannot get {file} of {name} from Hugging Face ({type(error).__name__}); "
            "check the name and the network, or name a folder or an ONNX file"
        ) from None
