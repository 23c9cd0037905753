"""Runs a pretrained ONNX network that turns a picture, or half a second of sound, into a vector."""

from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from fusenode.core.arrays import Floats
from fusenode.core.errors import InputError
from fusenode.neural.session import open_session


class Backbone:
    """One pretrained network. `graph` is the content of its ONNX file."""

    def __init__(self, name: str, graph: bytes, threads: int = 1) -> None:
        self.name, self.graph = name, graph
        try:
            self._session = open_session(graph, threads)
            (self._input,) = self._session.get_inputs()
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise self._unusable(error) from None

    @cached_property
    def digest(self) -> str:
        return sha256(self.graph).hexdigest()

    @property
    def input_shape(self) -> list[int | None]:
        """The input's shape without the batch axis. A variable size is None."""
        return [size if isinstance(size, int) else None for size in self._input.shape[1:]]

    def embed(self, example: Floats) -> Floats:
        """Returns the first output, averaged over its tokens or pixels and scaled to length 1."""
        try:
            output: Any = self._session.run(None, {self._input.name: example[None]})[0][0]
            vector = output.mean(axis={1: (), 2: 0, 3: (1, 2)}[output.ndim], dtype=np.float32)
        except Exception as error:
            raise self._unusable(error) from None
        if not np.isfinite(vector).all():
            raise InputError(
                f"the backbone {self.name} gives values that are not numbers; use another"
            )
        return np.asarray(vector / max(np.linalg.norm(vector), 1e-12), np.float32)

    def _unusable(self, error: Exception) -> InputError:
        reason = " ".join(str(error).split())[:160]
        return InputError(
            f"cannot use the backbone {self.name}: {reason}; "
            "give a single ONNX file with one float32 input, as "
            "docs/guides/recognition/activity-training.md describes"
        )


class Backbones(NamedTuple):
    """The backbone of each modality. A modality without one is ignored."""

    video: Backbone | None
    audio: Backbone | None
