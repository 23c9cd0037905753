"""Runs OpenAI's Whisper on one utterance, to give the probability of each next token.

Whisper was trained on windows of 30 s, and encoding a whole window takes over a second. With a
shorter window it repeats itself, because it does not see the sound end. So only the utterance is
encoded, and stored encodings of silence fill the rest of the window. Only every 16th of those is
kept, and the decoder's attention gives it 16 times the weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.neural.log_mel import FRAME_STRIDE, MEL_BANDS, log_mel, power_spectrogram
from fusenode.neural.session import open_session
from fusenode.speech.whisper.tokens import Tokens

_WINDOW_STEPS = 1500  # the encoder's steps in 30 s
_STEP_SAMPLES = 2 * FRAME_STRIDE
_SILENCE_STRIDE = 16
_MIN_STEPS, _TRAILING_STEPS = 112, 32  # Whisper hears worse with less silence after the sound
_MASKED_SHARE = 0.85  # of a background talker's frames, in each band
# Every spectrogram is shifted to this range, so that the stored silence matches any gain.
_LOUDEST, _SILENT = 1.25, -0.75


@dataclass(eq=False)
class Whisper:
    """The network. `encoder` and `decoder` are the contents of ONNX files."""

    encoder: bytes
    decoder: bytes
    tokens: Tokens
    silence: Floats  # (1, steps, features), from `encode_silence`

    @cached_property
    def sessions(self) -> tuple[Any, Any]:
        return open_session(self.encoder), open_session(self.decoder)

    def free_files(self) -> None:
        """Frees the 80 MB that only saving needs. The network still runs."""
        _ = self.sessions
        self.encoder = self.decoder = b""

    def listen(self, samples: Floats, talk: Floats | None = None) -> "TokenTree":
        """Encodes up to 29 s of 16 kHz sound.

        `talk` is a sample of a quieter talker behind it, whose words Whisper would transcribe too.
        To hide them, each band is raised to the level which that talker rarely exceeds.
        """
        steps = max(len(samples) // _STEP_SAMPLES + _TRAILING_STEPS, _MIN_STEPS)
        gain = 1 / max(np.abs(samples).max(), 1e-9)
        padded = np.pad(samples, (0, steps * _STEP_SAMPLES - len(samples)))
        mel = log_mel(power_spectrogram(gain * padded))
        if talk is not None:
            floor = np.quantile(log_mel(power_spectrogram(gain * talk)), _MASKED_SHARE, axis=1)
            heard = mel[:, : len(samples) // FRAME_STRIDE]
            heard[:] = np.maximum(heard, floor[:, None])
        padding = self.silence[:, -(-steps // _SILENCE_STRIDE) :]
        encoder, decoder = self.sessions
        _, *sound = _encode(encoder, mel + (_LOUDEST - mel.max()), padding)
        weights = np.repeat([1, _SILENCE_STRIDE], [steps, padding.shape[1]])
        return TokenTree(decoder, sound, np.log(weights, dtype=np.float32))


def encode_silence(encoder: bytes, features: int) -> Floats:
    """Returns the value for `Whisper.silence`."""
    mel = np.full((MEL_BANDS, 2 * _WINDOW_STEPS), _SILENT, np.float32)
    encoded = _encode(open_session(encoder), mel, np.empty((1, 0, features), np.float32))[0]
    return encoded[:, ::_SILENCE_STRIDE].copy()


def _encode(session: Any, mel: Floats, padding: Floats) -> list[Floats]:
    places = np.arange(mel.shape[1] // 2)
    return list(session.run(None, {"input": mel[None], "places": places, "padding": padding}))


class TokenTree:
    """The transcripts tried so far for one utterance. Those that begin alike share their work.

    A node is a token, and nodes are numbered in the order in which they were added.
    """

    ROOT = -1

    def __init__(self, decoder: Any, sound: Sequence[Floats], sound_bias: Floats) -> None:
        self._decoder = decoder
        self._sound = {f"sound_{n}": each for n, each in enumerate(sound)}
        self._sound["sound_bias"] = sound_bias
        self._no_past = [sound[0][..., :0], sound[1][:, :, :0]] * (len(sound) // 2)
        self.clear()

    def clear(self) -> None:
        self._past = self._no_past
        self._paths: list[list[int]] = []  # each node's ancestors, and itself

    def __len__(self) -> int:
        return len(self._paths)

    def grow(self, parents: Sequence[int], tokens: Sequence[int], last: int) -> Floats:
        """Adds a node for each token. Returns the logits that follow the `last` of those nodes."""
        mask = np.full((len(tokens), len(self) + len(tokens)), -np.inf, np.float32)
        for row, parent in zip(mask, parents, strict=True):
            self._paths.append([*(self._paths[parent] if parent != self.ROOT else ()), len(self)])
            row[self._paths[-1]] = 0
        inputs = {
            "tokens": np.array(tokens),
            "places": np.array([len(path) - 1 for path in self._paths[-len(tokens) :]]),
            "wanted": np.arange(len(tokens))[-last:],
            "mask": mask,
            **{f"past_{n}": each for n, each in enumerate(self._past)},
        }
        logits, *self._past = self._decoder.run(None, inputs | self._sound)
        return np.asarray(logits[0])
