"""Converts one of OpenAI's English Whisper models into the form that a speech model stores."""

from functools import lru_cache

from safetensors import SafetensorError
from safetensors.numpy import load_file

from fusenode.core.errors import InputError
from fusenode.core.files import read_json
from fusenode.recognizers.pretrained import whisper
from fusenode.recognizers.pretrained.graph import Graph
from fusenode.recognizers.pretrained.hub import fetch
from fusenode.recognizers.tables import MAX_MB
from fusenode.speech.whisper.network import Whisper, encode_silence
from fusenode.speech.whisper.tokens import Tokens

_ENGLISH_TOKENS, _ORDINARY_TOKENS = 51_864, 50_256
_SPACE = "\u0120"  # as vocab.json writes it


@lru_cache(1)  # a program may build models for several grammars
def export_whisper(name: str) -> Whisper:
    """`name` is a model on Hugging Face, or a folder that holds a copy of one."""
    config_file = fetch(name, "config.json")
    try:
        config = read_json(config_file)
        if (config["model_type"], config["vocab_size"]) != ("whisper", _ENGLISH_TOKENS):
            raise ValueError("another kind of model")
        numbers = read_json(fetch(name, "vocab.json"), MAX_MB)
        texts = [text.replace(_SPACE, " ") for text in sorted(numbers, key=numbers.get)]
        weights = load_file(fetch(name, "model.safetensors"))
        encoder = whisper.encoder(Graph(weights, quantised=True), config)
        decoder = whisper.decoder(Graph(weights, quantised=True), config)
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, SafetensorError):
        raise InputError(
            f"{name} is not an English-only Whisper model; name one such as openai/whisper-tiny.en"
        ) from None
    silence = encode_silence(encoder, config["d_model"])
    return Whisper(encoder, decoder, Tokens(texts[:_ORDINARY_TOKENS]), silence)
